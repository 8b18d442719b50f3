"""Attention windows over a voxel grid, and the signals that bias each pair of tokens in one."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.voxels import Grid, pack, starts_of

SIGNALS = 6  # x, y, z, red, green, blue
BINS = 32
LEVEL_BITS = 4  # a bin spans 16 levels: one voxel, or a sixteenth of the colour range
MAX_EDGE = 16


@dataclass(frozen=True)
class Windows:
    """W windows of at most `width` tokens, which hold each of n tokens once."""

    tokens: Tensor  # (W, width) int32; past a window's size, its first token again
    sizes: Tensor  # (W,) int32
    levels: Tensor  # (n, SIGNALS) uint8; two tokens' bin is (level_i - level_j + 256) >> LEVEL_BITS
    discrepancy: Tensor  # (W, width, width) float32


def partition(grid: Grid, edge: int, shift: int, capacity: int, rgb: Tensor, features: Tensor | None) -> Windows:
    """Cut the grid into cubes of `edge` voxels, and split overfull ones evenly along a Morton curve.

    `rgb` is (n, 3) from 0 to 1. `features` is (n, C) frozen image features, zero where unseen.
    """
    cells = grid.coords.clone()
    cells[:, 1:] += shift
    within = cells[:, 1:] % edge
    cells[:, 1:] //= edge
    x, y, z = _spread_bits(cells.device)[within].unbind(1)
    keys, order = ((pack(cells) << 12) + (4 * x + 2 * y + z)).sort(stable=True)
    _, counts = (keys >> 12).unique_consecutive(return_counts=True)

    parts = (counts + (capacity - 1)) // capacity
    cube = torch.repeat_interleave(parts)
    part = torch.arange(len(cube), device=cube.device) - starts_of(parts)[cube]
    begin = starts_of(counts)[cube] + part * counts[cube] // parts[cube]
    sizes = F.pad(begin, (0, 1), value=len(grid)).diff()

    slots = torch.arange(int(sizes.max()), device=cube.device)
    tokens = order[begin[:, None] + slots * (slots < sizes[:, None])].int()
    levels = torch.cat([within << LEVEL_BITS, (rgb * 255).round_().clamp_(0, 255).long()], 1).to(torch.uint8)
    return Windows(tokens, sizes.int(), levels, cosine_discrepancy(tokens, features))


@torch.no_grad()
def cosine_discrepancy(tokens: Tensor, features: Tensor | None) -> Tensor:
    """Eq. 8: one minus the cosine of each pair's features, and 0 where either token is unseen."""
    count, width = tokens.shape
    if features is None:
        return torch.zeros(count, width, width, device=tokens.device)
    tile_elements = 1 << (27 if tokens.is_cuda else 20)
    tiles = tokens.split(max(1, tile_elements // (width * features.shape[1])))
    with torch.autocast(tokens.device.type, enabled=False):
        members = (F.embedding(tile, features) for tile in tiles)
        dots = torch.cat([member @ member.mT for member in members]).float()
    lengths = dots.diagonal(dim1=1, dim2=2).sqrt()
    scale = lengths[:, :, None] * lengths[:, None, :]
    seen = scale > 0
    return dots.div_(scale.add_(1e-6)).neg_().add_(1).mul_(seen)


@cache
def _spread_bits(device: torch.device) -> Tensor:
    """Each number under MAX_EDGE with two zero bits between its own, for Morton codes."""
    return torch.tensor([int(f"{number:b}", 8) for number in range(MAX_EDGE)], device=device)
