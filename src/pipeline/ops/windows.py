"""Attention windows over a voxel grid, and the signals that bias each pair of tokens in one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.kernels import gpu_kernels_for
from pipeline.ops.voxels import MAX_SAMPLES, Grid, starts_of

SIGNALS = 6  # x, y, z, red, green, blue
BINS = 32
LEVEL_BITS = 4  # a bin spans 16 levels: one voxel, or a sixteenth of the colour range
MAX_EDGE, MORTON_BITS = 16, 12
MAX_CUTS = 8
TILE_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class Windows:
    """W windows of at most `width` tokens, which hold each of n tokens once."""

    tokens: Tensor  # (W, width) int32; past a window's size, its first token again
    sizes: Tensor  # (W,) int32
    levels: Tensor  # (n, SIGNALS) uint8; two tokens' bin is (level_i - level_j + 256) >> LEVEL_BITS
    discrepancy: Tensor  # (W, width, width) float32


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
    counts, coords = [len(cut.grid) for cut in cuts], torch.cat([cut.grid.coords for cut in cuts])
    ends = list(accumulate(counts))
    facts = [(cut.edge, cut.shift, index * MAX_SAMPLES, ends[index] - counts[index]) for index, cut in enumerate(cuts)]
    table = torch.tensor([(*each, count) for each, count in zip(facts, counts, strict=True)]).to(coords.device)
    edge, shift, first_sample, first_token = table[:, :4].repeat_interleave(table[:, 4], 0, output_size=ends[-1]).T
    shifted, edge = (coords[:, 1:] + shift[:, None]).int(), edge[:, None].int()
    cells = shifted // edge
    within = shifted - cells * edge
    weights, spread = _key_weights(coords.device)
    keys = (cells * weights[0] + spread[within] * weights[1]).sum(1).add_(coords[:, 0] + first_sample, alpha=1 << 51)
    keys, order = keys.sort(stable=True)

    in_cube = (keys >> MORTON_BITS).unique_consecutive(return_counts=True)[1]
    parts = (in_cube + (capacity - 1)) // capacity
    cube = torch.repeat_interleave(parts)
    part = torch.arange(len(cube), device=cube.device) - starts_of(parts)[cube]
    begin = starts_of(in_cube)[cube] + part * in_cube[cube] // parts[cube]
    sizes = F.pad(begin, (0, 1), value=ends[-1]).diff()
    *bounds, width = torch.cat([torch.searchsorted(begin, table[1:, 3].contiguous()), sizes.max()[None]]).tolist()
    slots = torch.arange(width, device=cube.device)
    tokens = (order - first_token).int()[begin[:, None] + slots * (slots < sizes[:, None])]

    colours = (torch.cat([cut.rgb for cut in cuts]) * 255).round_().clamp_(0, 255).int()
    levels = torch.cat([within << LEVEL_BITS, colours], 1).to(torch.uint8)
    pieces = zip(cuts, tokens.tensor_split(bounds), sizes.int().tensor_split(bounds), levels.split(counts), strict=True)
    return [Windows(own, size, level, cosine_discrepancy(own, size, cut.features)) for cut, own, size, level in pieces]


def cosine_discrepancy(tokens: Tensor, sizes: Tensor, features: Tensor | None) -> Tensor:
    """Eq. 8: one minus the cosine of each pair's features, and 0 where either token is unseen."""
    if features is None:
        return torch.zeros(*tokens.shape, tokens.shape[1], device=tokens.device)
    kernels = gpu_kernels_for(features)
    return (
        kernels.discrepancy.discrepancy(tokens, sizes, features) if kernels else discrepancy_reference(tokens, features)
    )


@torch.no_grad()
def discrepancy_reference(tokens: Tensor, features: Tensor) -> Tensor:
    tiles = tokens.split(max(1, TILE_ELEMENTS // (tokens.shape[1] * features.shape[1])))
    with torch.autocast(tokens.device.type, enabled=False):
        members = (F.embedding(tile, features) for tile in tiles)
        dots = torch.cat([member @ member.mT for member in members]).float()
    lengths = dots.diagonal(dim1=1, dim2=2).sqrt()
    scale = lengths[:, :, None] * lengths[:, None, :]
    seen = scale > 0
    return dots.div_(scale.add_(1e-6)).neg_().add_(1).mul_(seen)


@cache
def _key_weights(device: torch.device) -> tuple[Tensor, Tensor]:
    """Each axis's place in a key for its cube and for its Morton code; and each number with its bits three apart.

    A key is 12 bits of cut and sample, 13 for each axis of the cube, and 12 of Morton code.
    """
    weights = torch.tensor([[1 << 38, 1 << 25, 1 << MORTON_BITS], [4, 2, 1]], device=device)
    return weights, torch.tensor([int(f"{number:b}", 8) for number in range(MAX_EDGE)], device=device)
