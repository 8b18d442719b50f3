"""Lifting patch maps onto points (CLIP-cRSE, Eq. 3 and 7).

Bilinear sampling and averaging are linear, so a scene caches only its maps and links, and a batch expands them here.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.cpu import lift as cpu_lift
from pipeline.ops.kernels import kernels_for
from pipeline.ops.transfer import sent
from pipeline.ops.voxels import starts_of
from pipeline.records.views import UV_STEPS, Links


@dataclass(frozen=True)
class DeviceLinks:
    """`records.views.Links` as tensors."""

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
    if kernels == "torch" or maps.shape[3] % cpu_lift.CHANNEL_TILE:
        return out.copy_(lift_reference(maps, links, members, start))
    tensors = maps.contiguous(), links.start, links.view, links.uv, members, start, out
    if kernels == "triton":
        from pipeline.ops.gpu import lift as gpu_lift

        gpu_lift.lift(*tensors)
    else:
        cpu_lift.lift(*tensors)
    return out


def lift_points(maps: Tensor, links: DeviceLinks, dtype: torch.dtype = torch.float32) -> Tensor:
    """(points, C): each point's mean feature over the views that see it."""
    each = torch.arange(len(links.start), device=maps.device)
    return lift(maps, links, each[:-1], each, maps.new_empty(len(each) - 1, maps.shape[3], dtype=dtype))


def lift_reference(maps: Tensor, links: DeviceLinks, members: Tensor, start: Tensor) -> Tensor:
    counts = links.start.diff()
    point = torch.repeat_interleave(counts)
    view = links.view.long()
    position = links.uv.float() / UV_STEPS * 2 - 1  # from -1 to 1 across the image

    sums = torch.zeros(len(counts), maps.shape[3], device=maps.device)
    for index, features in enumerate(maps.permute(0, 3, 1, 2)):
        in_view = view == index
        grid = position[in_view][None, None]
        sampled = F.grid_sample(features[None].float(), grid, padding_mode="border", align_corners=False)
        sums.index_add_(0, point[in_view], sampled[0, :, 0].T)
    point_means = sums.div_(counts.clamp(min=1)[:, None])

    def sum_by_group(values: Tensor) -> Tensor:
        return F.embedding_bag(members, values, start, mode="sum", include_last_offset=True)

    seen_points = sum_by_group((counts > 0).float()[:, None])
    return sum_by_group(point_means).div_(seen_points.clamp(min=1))
