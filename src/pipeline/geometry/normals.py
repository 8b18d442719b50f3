"""Normals that point out of the surface."""

import numpy as np

from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.sampling import bounds_of
from pipeline.geometry.surface import face_normals
from pipeline.records import Array
from pipeline.records.scans import Normals, Points, Scan

LOWEST_CEILING = 1.8  # metres
LEVEL = 0.7  # a cosine


def estimate_normals(scan: Scan, points: Points, k: int) -> Normals:
    axes = points.axis if points.axis is not None else describe_neighbourhoods(points.xyz, k)[0]
    outward = _vertex_normals(scan)[points.vertex] if len(scan.faces) else _towards_scanner(points.xyz, axes)
    return Normals(np.where((axes * outward).sum(1, keepdims=True) < 0, -axes, axes).astype(np.float16))


def _vertex_normals(scan: Scan) -> Array:
    corners = scan.faces.ravel()
    return np.stack([np.bincount(corners, part.repeat(3), len(scan.xyz)) for part in face_normals(scan).T], 1)


def _towards_scanner(xyz: Array, axes: Array) -> Array:
    """Towards the upper middle of the room; but what is level and too low for a ceiling was seen from above."""
    low, high = bounds_of(xyz)
    outward = low + (high - low) * (0.5, 0.5, 0.75) - xyz
    outward[(np.abs(axes[:, 2]) > LEVEL) & (xyz[:, 2] < low[2] + LOWEST_CEILING)] = 0, 0, 1
    return outward
