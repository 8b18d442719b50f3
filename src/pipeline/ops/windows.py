"""Attention windows over a voxel grid, and the signals that bias each pair of tokens in one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.cpu import discrepancy as cpu_discrepancy
from pipeline.ops.cpu.lanes import LANES
from pipeline.ops.kernels import kernels_for, tile_elements
from pipeline.ops.voxels import MAX_SAMPLES, Grid, starts_of

SIGNALS = 6  # x, y, z, red, green, blue
BINS = 32
LEVELS = 256  # of a signal
LEVEL_BITS = 4  # a bin spans 16 levels: one voxel, or a sixteenth of the colour range
MAX_EDGE = 16  # voxels

# A sort key is 12 bits of cut and sample, then each axis of the cube, then the Morton code within the cube.
MAX_CUTS = 8  # that share a sort
CUBE_BITS = 13
MORTON_BITS = 12


@dataclass(frozen=True)
class Windows:
    """W windows of at most `width` tokens, which hold each of n tokens once."""

    tokens: Tensor  # (W, width) int32; past a window's size, its first token again
    sizes: Tensor  # (W,) int32
    levels: Tensor  # (n, SIGNALS) uint8; two tokens' bin is (level_i - level_j + LEVELS) >> LEVEL_BITS
    discrepancy: Tensor  # (W, width, width) float32

    @property
    def filled(self) -> Tensor:
        """(W, width): which slots hold a token."""
        return torch.arange(self.tokens.shape[1], device=self.sizes.device) < self.sizes[:, None]

    def split(self, count: int) -> list["Windows"]:
        """These windows, `count` at a time."""
        parts = zip(self.tokens.split(count), self.sizes.split(count), self.discrepancy.split(count), strict=True)
        return [Windows(tokens, sizes, self.levels, discrepancy) for tokens, sizes, discrepancy in parts]


@dataclass(frozen=True)
class Cut:
    """A grid to cut into cubes of `edge` voxels."""

    grid: Grid
    edge: int
    shift: int
    rgb: Tensor  # (n, 3) from 0 to 1
    features: Tensor | None  # (n, C) frozen image features, zero where unseen


def partition(cuts: Sequence[Cut], capacity: int) -> list[Windows]:
    """A cube with more than `capacity` tokens is split evenly along a Morton curve.

    All cuts share one sort and one pass, since a GPU would otherwise wait for hundreds of small launches.
    """
    if len(cuts) > MAX_CUTS:
        return partition(cuts[:MAX_CUTS], capacity) + partition(cuts[MAX_CUTS:], capacity)
    counts = [len(cut.grid) for cut in cuts]
    coords = torch.cat([cut.grid.coords for cut in cuts])
    table = _cut_table(cuts).to(coords.device)
    edge, shift, first_sample, first_token = table[:, :4].repeat_interleave(table[:, 4], 0, output_size=len(coords)).T

    shifted = (coords[:, 1:] + shift[:, None]).int()
    edge = edge[:, None].int()
    cube = shifted // edge
    within_cube = shifted - cube * edge
    keys, order = _sort_keys(coords[:, 0] + first_sample, cube, within_cube).sort(stable=True)

    begin = _window_starts(keys, capacity)
    sizes = F.pad(begin, (0, 1), value=len(coords)).diff()
    first_windows = torch.searchsorted(begin, table[1:, 3].contiguous())  # of each cut but the first
    *bounds, width = torch.cat([first_windows, sizes.max()[None]]).tolist()  # one wait for the GPU
    slots = torch.arange(width, device=coords.device)
    tokens = (order - first_token).int()[begin[:, None] + slots * (slots < sizes[:, None])]

    colours = (torch.cat([cut.rgb for cut in cuts]) * (LEVELS - 1)).round_().clamp_(0, LEVELS - 1).int()
    levels = torch.cat([within_cube << LEVEL_BITS, colours], 1).to(torch.uint8)
    pieces = zip(cuts, tokens.tensor_split(bounds), sizes.int().tensor_split(bounds), levels.split(counts), strict=True)
    return [Windows(own, size, level, cosine_discrepancy(own, size, cut.features)) for cut, own, size, level in pieces]


def _cut_table(cuts: Sequence[Cut]) -> Tensor:
    """A row for each cut: its edge and shift, its first sample and first token among all cuts', and its tokens."""
    rows = []
    first_token = 0
    for index, cut in enumerate(cuts):
        rows.append((cut.edge, cut.shift, index * MAX_SAMPLES, first_token, len(cut.grid)))
        first_token += len(cut.grid)
    return torch.tensor(rows)


def _sort_keys(sample: Tensor, cube: Tensor, within_cube: Tensor) -> Tensor:
    """Integers that order tokens by sample, then by cube, then along the cube's Morton curve."""
    cube_weights, morton_weights, spread = _key_weights(cube.device)
    keys = (cube * cube_weights + spread[within_cube] * morton_weights).sum(1)
    return keys.add_(sample, alpha=1 << (MORTON_BITS + 3 * CUBE_BITS))


def _window_starts(sorted_keys: Tensor, capacity: int) -> Tensor:
    """Where each window begins, when every cube is split evenly into as few as will hold it."""
    in_cube = (sorted_keys >> MORTON_BITS).unique_consecutive(return_counts=True)[1]
    parts = (in_cube + (capacity - 1)) // capacity
    cube = torch.repeat_interleave(parts)
    part = torch.arange(len(cube), device=cube.device) - starts_of(parts)[cube]
    return starts_of(in_cube)[cube] + part * in_cube[cube] // parts[cube]


def cosine_discrepancy(tokens: Tensor, sizes: Tensor, features: Tensor | None) -> Tensor:
    """Eq. 8: one minus the cosine of each pair's features, and 0 where either token is unseen."""
    if features is None:
        return torch.zeros(*tokens.shape, tokens.shape[1], device=tokens.device)
    if kernels_for(features) == "triton":
        from pipeline.ops.gpu.discrepancy import discrepancy

        return discrepancy(tokens, sizes, features)
    if kernels_for(features) == "numba" and features.shape[1] % LANES == 0:
        return cpu_discrepancy.discrepancy(tokens, sizes, features)
    return discrepancy_reference(tokens, features)


@torch.no_grad()
def discrepancy_reference(tokens: Tensor, features: Tensor) -> Tensor:
    elements_per_window = tokens.shape[1] * features.shape[1]
    tiles = tokens.split(max(1, tile_elements(features) // elements_per_window))
    with torch.autocast(tokens.device.type, enabled=False):
        members = (F.embedding(tile, features) for tile in tiles)
        dots = torch.cat([member @ member.mT for member in members]).float()
    lengths = dots.diagonal(dim1=1, dim2=2).sqrt()
    scale = lengths[:, :, None] * lengths[:, None, :]
    seen = scale > 0
    return dots.div_(scale.add_(1e-6)).neg_().add_(1).mul_(seen)


@cache
def _key_weights(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Each axis's place in a key for its cube and for its Morton code; and each number with its bits three apart."""
    cube_weights = torch.tensor([1 << (MORTON_BITS + place * CUBE_BITS) for place in (2, 1, 0)], device=device)
    morton_weights = torch.tensor([4, 2, 1], device=device)
    spread = torch.tensor([int(f"{number:b}", 8) for number in range(MAX_EDGE)], device=device)
    return cube_weights, morton_weights, spread
