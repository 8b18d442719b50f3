"""Lifting patch maps onto points (CLIP-cRSE, Eq. 3 and 7).

Bilinear sampling and averaging are linear, so a scene caches only its maps and links, and a batch expands them here.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.kernels import kernels_for
from pipeline.ops.transfer import sent
from pipeline.ops.voxels import starts_of
from pipeline.records.views import UV_STEPS, Links


@dataclass(frozen=True)
class DeviceLinks:
    """`records.Links` as tensors."""

    start: Tensor  # (points + 1,) int64
    view: Tensor  # (L,) uint16
    uv: Tensor  # (L, 2) uint16

    @staticmethod
    def of(links: Links, device: torch.device | str) -> "DeviceLinks":
        count, view, uv = (sent(part, device) for part in (links.count, links.view, links.uv))
        return DeviceLinks(starts_of(count.long()), view, uv)


def lift(maps: Tensor, links: DeviceLinks, members: Tensor, start: Tensor, out: Tensor) -> Tensor:
    """Fill `out` (groups, C) with each group's mean feature over its seen points, or zeros if it has none.

    `maps` is (views, rows, columns, C), and group g holds the points `members[start[g]:start[g + 1]]`.
    """
    kernels = kernels_for(maps)
    if kernels is None or maps.shape[3] % 32:
        return out.copy_(lift_reference(maps, links, members, start))
    kernels.lift.lift(maps.contiguous(), links.start, links.view, links.uv, members, start, out)
    return out


def lift_points(maps: Tensor, links: DeviceLinks, dtype: torch.dtype = torch.float32) -> Tensor:
    """(points, C): each point's mean feature over the views that see it."""
    each = torch.arange(len(links.start), device=maps.device)
    return lift(maps, links, each[:-1], each, maps.new_empty(len(each) - 1, maps.shape[3], dtype=dtype))


def lift_reference(maps: Tensor, links: DeviceLinks, members: Tensor, start: Tensor) -> Tensor:
    counts = links.start.diff()
    point, view = torch.repeat_interleave(counts), links.view.long()
    sums = torch.zeros(len(counts), maps.shape[3], device=maps.device)
    for index, features in enumerate(maps.float().permute(0, 3, 1, 2)):
        grid = links.uv.float()[view == index] / UV_STEPS * 2 - 1
        sampled = F.grid_sample(features[None], grid[None, None], padding_mode="border", align_corners=False)
        sums.index_add_(0, point[view == index], sampled[0, :, 0].T)
    means, seen = sums / counts.clamp(min=1)[:, None], (counts > 0).float()[:, None]
    total, seen = (F.embedding_bag(members, x, start, mode="sum", include_last_offset=True) for x in (means, seen))
    return total / seen.clamp(min=1)
