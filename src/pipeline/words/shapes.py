"""The shapes of a scan's superpoints, and how each meets its neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pipeline.records import Array
from pipeline.records.scans import Points


@dataclass(frozen=True)
class Shapes:
    """Of S regions and the E pairs that touch."""

    size: Array  # (S,) points
    area: Array  # (S,) square metres
    centre: Array  # (S, 3) metres, with z up
    normal: Array  # (S, 3) unit length, to either side
    pairs: Array  # (E, 2)
    border: Array  # (E,) pairs of points across it
    bend: Array  # (E,) 1 - the cosine between the normals
    step: Array  # (E,) spacings out of each other's plane
    contrast: Array  # (E,) distance between the mean colours, as a share of a channel's range


def measure_shapes(points: Points, normal: Array, area: Array, region: Array, near: Array, spacing: float) -> Shapes:
    """From each point's `normal`, `area` and `region`, and the pairs of points that are `near`."""
    size = np.bincount(region)
    mean = sparse.csr_array((1 / size[region], (region, np.arange(len(region)))))  # (S, P): averages over each region
    centre = mean @ points.xyz
    colour = mean @ points.rgb / 255
    # A normal's sign means nothing, so normals are averaged as the main axis of their outer products.
    scatter = mean @ (normal[:, :, None] * normal[:, None]).reshape(-1, 9)
    axis = np.linalg.eigh(scatter.reshape(-1, 3, 3)).eigenvectors[..., 2]

    pairs, border = distinct_pairs(region[near])
    a, b = pairs.T
    out_of_plane = np.abs(((centre[a] - centre[b]) * axis[pairs.T]).sum(2))
    return Shapes(
        size=size,
        area=np.bincount(region, area),
        centre=centre,
        normal=axis,
        pairs=pairs,
        border=border,
        bend=1 - np.abs((axis[a] * axis[b]).sum(1)),
        step=out_of_plane.max(0) / spacing,
        contrast=np.linalg.norm(colour[a] - colour[b], axis=1),
    )


def distinct_pairs(pairs: Array) -> tuple[Array, Array]:
    """Each unordered pair of two different regions once, and how often it came."""
    a, b = pairs[pairs[:, 0] != pairs[:, 1]].T.astype(np.int64)
    keys, counts = np.unique(np.minimum(a, b) << 32 | np.maximum(a, b), return_counts=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], 1).astype(np.int32), counts
