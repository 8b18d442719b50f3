"""Everything about a batch that has no gradient: its voxels at each stage, their signals and their windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.errors import InputError
from pipeline.models.batching import joined
from pipeline.ops.lift import DeviceLinks, lift
from pipeline.ops.transfer import sent
from pipeline.ops.voxels import MAX_EXTENT, Grid, Groups
from pipeline.ops.windows import Cut, Windows, partition
from pipeline.records.samples import Sample
from pipeline.settings.models import CrseSettings

# Among the columns that are summed over a voxel's points:
COLOUR = slice(3, 6)
SEEN = -2
POINTS = -1


@dataclass(frozen=True)
class Level:
    grid: Grid
    windows: list[Windows]  # plain, then shifted
    slots: Tensor  # where the finer level's voxels lie in this one's, from `Grid.coarsen`; empty at the finest
    features: Tensor | None  # (T, C) frozen image features, averaged over the seen points (Eq. 7)


@dataclass(frozen=True)
class Tokens:
    of_point: Tensor  # (n,)
    sizes: list[int]  # tokens in each sample
    signals: Tensor  # (T, 7 or 10) means of: offset in the voxel, colour, normal if used, and being seen
    levels: list[Level]

    @property
    def seen(self) -> Tensor:
        """(T, 1) the share of a token's points that some view sees."""
        return self.signals[:, -1:]


@torch.no_grad()
def tokenize(samples: Sequence[Sample], settings: CrseSettings, device: torch.device, dtype: torch.dtype) -> Tokens:
    coords = _voxel_coordinates(samples, settings.voxel_size, device)
    grid, points = Grid.holding(coords.long())
    sizes = grid.coords[:, 0].bincount().tolist()

    columns = [coords[:, 1:].frac() * 2 - 1, joined([sample.rgb for sample in samples], device) * 2 - 1]
    if settings.normals:
        columns.append(joined([sample.normal for sample in samples], device))
    seen = joined([sample.links.count > 0 for sample in samples], device).float()[:, None]
    sums = points.sum(torch.cat([*columns, seen, torch.ones_like(seen)], 1))
    signals = sums[:, :POINTS] / sums[:, POINTS, None]

    features = lift_to_voxels(samples, sizes, points, dtype) if settings.uses_maps else None
    return Tokens(points.index, sizes, signals, _levels(grid, sums, features, settings))


def _voxel_coordinates(samples: Sequence[Sample], voxel_size: float, device: torch.device) -> Tensor:
    """(n, 4): each point's sample, and its position in voxels from that sample's lowest corner."""
    positions = [sent(sample.xyz, device) for sample in samples]
    positions = [(xyz - xyz.amin(0)) / voxel_size for xyz in positions]
    coords = torch.cat([F.pad(xyz, (1, 0), value=index) for index, xyz in enumerate(positions)])
    if not coords.max() < MAX_EXTENT:
        raise InputError(
            f"A block spans over {MAX_EXTENT} voxels of {voxel_size} m. "
            "Check that the scan is in metres and has no stray points, or raise model.voxel_size."
        )
    return coords


def lift_to_voxels(samples: Sequence[Sample], sizes: list[int], points: Groups, dtype: torch.dtype) -> Tensor:
    """(T, C): the mean image feature of each voxel's seen points. `sizes` counts each sample's voxels."""
    device = points.index.device
    assert samples[0].maps is not None
    features = torch.empty(len(points), samples[0].maps.shape[3], dtype=dtype, device=device)
    first_voxel = first_point = 0
    for sample, size in zip(samples, sizes, strict=True):
        members = points.order[first_point : first_point + len(sample.xyz)] - first_point
        starts = points.start[first_voxel : first_voxel + size + 1] - first_point
        links = DeviceLinks.of(sample.links, device)
        lift(sent(sample.maps, device), links, members, starts, features[first_voxel : first_voxel + size])
        first_voxel += size
        first_point += len(sample.xyz)
    return features


def _levels(grid: Grid, sums: Tensor, features: Tensor | None, settings: CrseSettings) -> list[Level]:
    """Every stage's windows are cut in one call, to save GPU launches."""
    levels: list[Level] = []
    cuts: list[Cut] = []
    slots = torch.empty(0)
    for stage, (edge, depth) in enumerate(zip(settings.window_edges, settings.depths, strict=True)):
        if stage:
            grid, children, slots = grid.coarsen(settings.strides[stage - 1])
            sums, features = _pooled(sums, features, children)
        levels.append(Level(grid, [], slots, features))
        rgb = (sums[:, COLOUR] / sums[:, POINTS, None] + 1) / 2
        compared = None if settings.residual == "none" else features
        shifts = (0, edge // 2)[:depth]
        cuts += [Cut(grid, edge, shift, rgb, compared) for shift in shifts]

    windows = partition(cuts, settings.window_capacity)
    if settings.residual == "l2":  # the distance between unit vectors follows from their cosine
        windows = [replace(each, discrepancy=(2 * each.discrepancy).clamp(min=0).sqrt()) for each in windows]
    return [
        replace(level, windows=[own for own, cut in zip(windows, cuts, strict=True) if cut.grid is level.grid])
        for level in levels
    ]


def _pooled(sums: Tensor, features: Tensor | None, children: Groups) -> tuple[Tensor, Tensor | None]:
    """The parents' sums and mean features. A child counts as much as its seen points."""
    totals = children.sum(sums)
    if features is None:
        return totals, None
    shares = sums[:, SEEN] / totals[children.index, SEEN].clamp(min=1)
    weights = shares[children.order].to(features.dtype)
    means = F.embedding_bag(children.order, features, children.start[:-1], mode="sum", per_sample_weights=weights)
    return totals, means
