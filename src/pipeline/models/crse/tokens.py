"""Everything about a batch that has no gradient: its voxels at each stage, their signals and their windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.errors import InputError
from pipeline.models.base import joined
from pipeline.ops.lift import DeviceLinks, lift
from pipeline.ops.transfer import sent
from pipeline.ops.voxels import MAX_EXTENT, Grid, Groups
from pipeline.ops.windows import Cut, Windows, partition
from pipeline.records.samples import Sample
from pipeline.settings.models import CrseSettings


@dataclass(frozen=True)
class Level:
    grid: Grid
    windows: list[Windows]  # plain, then shifted
    slots: Tensor  # where the finer level's voxels lie in this one's, from `Grid.coarsen`; empty at the finest
    features: Tensor | None  # (T, C) frozen image features, averaged over the seen points (Eq. 7)


@dataclass(frozen=True)
class Tokens:
    of_point: Tensor  # (n,)
    signals: Tensor  # (T, 7 or 10) means of: offset in the voxel, colour, normal if used, and being seen
    levels: list[Level]


@torch.no_grad()
def tokenize(samples: Sequence[Sample], settings: CrseSettings, device: torch.device, dtype: torch.dtype) -> Tokens:
    positions = [sent(sample.xyz, device) for sample in samples]
    positions = [(xyz - xyz.amin(0)) / settings.voxel_size for xyz in positions]
    scaled = torch.cat([F.pad(xyz, (1, 0), value=index) for index, xyz in enumerate(positions)])
    if not scaled.max() < MAX_EXTENT:
        raise InputError(
            f"A block spans over {MAX_EXTENT} voxels of {settings.voxel_size} m. "
            "Check that the scan is in metres and has no stray points, or raise model.voxel_size."
        )
    grid, points = Grid.holding(scaled.long())

    columns = [scaled[:, 1:].frac() * 2 - 1, joined([sample.rgb for sample in samples], device) * 2 - 1]
    if settings.normals:
        columns.append(joined([sample.normal for sample in samples], device))
    seen = joined([sample.links.count > 0 for sample in samples], device).float()[:, None]
    sums = points.sum(torch.cat([*columns, seen, torch.ones_like(seen)], 1))
    features = lift_to_voxels(samples, grid, points, dtype) if settings.uses_maps else None
    return Tokens(points.index, sums[:, :-1] / sums[:, -1:], _levels(grid, sums, features, settings))


def lift_to_voxels(samples: Sequence[Sample], grid: Grid, points: Groups, dtype: torch.dtype) -> Tensor:
    device = grid.coords.device
    ends = grid.coords[:, 0].bincount().cumsum(0).tolist()
    features = torch.empty(len(grid), samples[0].maps.shape[3], dtype=dtype, device=device)  # type: ignore[union-attr]
    first_voxel = first_point = 0
    for sample, end in zip(samples, ends, strict=True):
        maps, links = sent(sample.maps, device), DeviceLinks.of(sample.links, device)
        members = points.order[first_point : first_point + len(sample.xyz)] - first_point
        lift(maps, links, members, points.start[first_voxel : end + 1] - first_point, features[first_voxel:end])
        first_voxel, first_point = end, first_point + len(sample.xyz)
    return features


def _levels(grid: Grid, sums: Tensor, features: Tensor | None, settings: CrseSettings) -> list[Level]:
    """`sums` holds totals over each voxel's points: colour in columns 3 to 5, then last the seen and all points."""
    cuts, grids, slots = list[Cut](), [], torch.empty(0)
    for stage, (edge, depth) in enumerate(zip(settings.window_edges, settings.depths, strict=True)):
        if stage:
            grid, children, slots = grid.coarsen(settings.strides[stage - 1])
            seen, sums = sums[:, -2], children.sum(sums)
            if features is not None:
                shares = seen / sums[children.index, -2].clamp(min=1)
                features = _weighted_sums(features, shares, children)
        rgb = (sums[:, 3:6] / sums[:, -1:] + 1) / 2
        grids.append((grid, slots, features))
        compared = None if settings.residual == "none" else features
        cuts += [Cut(grid, edge, shift, rgb, compared) for shift in (0, edge // 2)[:depth]]
    windows = partition(cuts, settings.window_capacity)
    if settings.residual == "l2":  # the distance between unit vectors follows from their cosine
        windows = [replace(each, discrepancy=(2 * each.discrepancy).clamp(min=0).sqrt()) for each in windows]
    return [
        Level(grid, [own for own, cut in zip(windows, cuts, strict=True) if cut.grid is grid], slots, features)
        for grid, slots, features in grids
    ]


def _weighted_sums(values: Tensor, weights: Tensor, groups: Groups) -> Tensor:
    weights = weights[groups.order].to(values.dtype)
    return F.embedding_bag(groups.order, values, groups.start[:-1], mode="sum", per_sample_weights=weights)
