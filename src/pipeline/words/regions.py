"""A scan as superpoints with text-aligned features. That is all that labelling by words, or a query, needs of it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from pipeline.geometry.graphs import connected, near_pairs
from pipeline.geometry.neighbours import area_of_points, describe_neighbourhoods, tree_of
from pipeline.geometry.sampling import one_per_cell
from pipeline.geometry.superpoints import find_superpoints
from pipeline.ops.lift import DeviceLinks, lift
from pipeline.ops.voxels import Groups
from pipeline.records import Array
from pipeline.records.regions import Regions
from pipeline.records.scans import Points
from pipeline.records.views import Links, PatchMaps

NEIGHBOURS = 16
REACH = 7  # spacings across a gap within one object
FAR = 15  # spacings from the nearest seen point, past which a region is unknown
SMOOTHING, ROUNDS = 3.0, 6
UNLIKE_COLOUR = 0.2  # of the range
OVERHEAD = 1.9  # metres
# Added to the logits of floor, ceiling and wall.
RULED_OUT, LEVEL_BONUS, WALL_BONUS = -5.0, 3.0, 2.0
WITHOUT_COLOUR = 2  # times those, as the images then say little


@dataclass(frozen=True)
class _Shapes:
    """Of S regions and the E pairs that touch."""

    size: Array  # (S,) points
    area: Array
    centre: Array
    normal: Array
    pairs: Array  # (E, 2)
    border: Array  # (E,) pairs of points across it
    bend: Array  # (E,) 1 - cosine
    step: Array  # (E,) spacings out of each other's plane
    contrast: Array  # (E,) of the colour range


def describe_regions(points: Points, links: Links, text_maps: PatchMaps) -> Regions:
    """The points must be evenly spaced."""
    normal, distance = describe_neighbourhoods(points.xyz, NEIGHBOURS, torch.get_num_threads())
    area = area_of_points(np.minimum(distance, 3 * np.median(distance)), NEIGHBOURS)
    spacing = float(np.sqrt(np.median(area))) + 1e-9
    pairs = near_pairs(points.xyz, REACH * spacing)
    region = find_superpoints(points.xyz, normal, points.rgb, pairs, spacing)
    shapes = _measure(points, normal, area, region, pairs, spacing)

    groups, maps = Groups.by_key(torch.as_tensor(region)), torch.as_tensor(text_maps.features)
    features = lift(
        maps, DeviceLinks.of(links, "cpu"), groups.order, groups.start, torch.empty(len(groups), maps.shape[3])
    )
    known = tree_of(points.xyz[links.count > 0]).query(shapes.centre)[0] < FAR * spacing
    coarse = one_per_cell(points.xyz, REACH * spacing / 2)[0]
    across_gaps = region[coarse[near_pairs(points.xyz[coarse], REACH * spacing)]]
    return Regions(
        feature=(_smoothed(features.numpy(), shapes) * known[:, None]).astype(np.float16),
        size=shapes.size,
        structure=_structure(shapes, points.xyz[:, 2]) * (1 if (points.rgb != points.rgb[0]).any() else WITHOUT_COLOUR),
        pairs=_distinct(np.concatenate([shapes.pairs, across_gaps]))[0],
        region=region,
    )


def _distinct(pairs: Array) -> tuple[Array, Array]:
    """Each unordered pair of two different regions once, and how often it came."""
    a, b = pairs[pairs[:, 0] != pairs[:, 1]].T.astype(np.int64)
    keys, counts = np.unique(np.minimum(a, b) << 32 | np.maximum(a, b), return_counts=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], 1).astype(np.int32), counts


def _measure(points: Points, normal: Array, area: Array, region: Array, pairs: Array, spacing: float) -> _Shapes:
    size = np.bincount(region)
    mean = sparse.csr_array((1 / size[region], (region, np.arange(len(region)))))
    centre, rgb = mean @ points.xyz, mean @ points.rgb / 255
    normal = np.linalg.eigh((mean @ (normal[:, :, None] * normal[:, None]).reshape(-1, 9)).reshape(-1, 3, 3))[1][..., 2]
    pairs, border = _distinct(region[pairs])
    a, b = pairs.T
    step = np.abs(((centre[a] - centre[b]) * normal[pairs.T]).sum(2)).max(0) / spacing
    bend, contrast = 1 - np.abs((normal[a] * normal[b]).sum(1)), np.linalg.norm(rgb[a] - rgb[b], axis=1)
    return _Shapes(size, np.bincount(region, area), centre, normal, pairs, border, bend, step, contrast)


def _smoothed(features: Array, shapes: _Shapes) -> Array:
    """A region leans on the neighbours that continue it. An unseen one takes all from them."""
    continues = 0.3 + 0.7 * np.exp(-shapes.bend / 0.1 - np.square(shapes.step / 2.5))
    weight = (
        SMOOTHING * continues * np.exp(-np.square(shapes.contrast / UNLIKE_COLOUR)) * (shapes.border / 20).clip(max=1)
    )
    graph = sparse.csr_array((weight.astype(np.float32), shapes.pairs.T), 2 * (len(features),))
    graph = graph + graph.T
    total, smoothed = (features.any(1) + graph.sum(1) + np.float32(1e-3))[:, None], features
    for _ in range(ROUNDS):
        smoothed = (features + graph @ smoothed) / total
    return smoothed


def _structure(shapes: _Shapes, heights: Array) -> Array:
    """(S, 3): how far each region's slope, height and plane speak for a floor, a ceiling and a wall."""
    bottom, top = np.quantile(heights, (0.01, 0.99))
    height, slope, is_room = shapes.centre[:, 2] - bottom, np.abs(shapes.normal[:, 2]), top - bottom > 1
    plane = connected(shapes.pairs[(shapes.bend < 0.06) & (shapes.step < 2)], np.zeros(len(height), int))
    reach = np.zeros(len(height))
    np.maximum.at(reach, plane, height)
    is_large = (np.bincount(plane, shapes.area)[plane] > 1) & (reach[plane] > min(1.6, 0.85 * (top - bottom)))
    underfoot, overhead = (slope > 0.8) & (height < 0.15), (slope > 0.8) & (height > OVERHEAD)
    floor = np.select([underfoot, overhead], [LEVEL_BONUS * is_room, 0], RULED_OUT)  # overhead may be the next storey
    ceiling = np.select([overhead & (height > top - bottom - 0.6), height > OVERHEAD], [LEVEL_BONUS, 0], RULED_OUT)
    return np.stack([floor, ceiling, np.where(slope > 0.6, RULED_OUT, WALL_BONUS * is_large)], 1).astype(np.float32)
