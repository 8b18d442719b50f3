"""Normals that point out of the surface."""

import numpy as np

from pipeline.geometry.loose import loose_points
from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.sampling import bounds_of
from pipeline.geometry.surface import face_normals
from pipeline.records import Array
from pipeline.records.scans import Normals, Points, Scan

LOWEST_CEILING = 1.8  # metres
LEVEL = 0.7  # a cosine
SCANNER = 0.5, 0.5, 0.75  # where one is taken to stand, in shares of the scan's bounds


def estimate_normals(scan: Scan, points: Points, k: int) -> Normals:
    axes = points.axis if points.axis is not None else describe_neighbourhoods(points.xyz, k)[0]
    is_inward = (axes * _outward(scan, points, axes)).sum(1, keepdims=True) < 0
    return Normals(np.where(is_inward, -axes, axes).astype(np.float16))


def _outward(scan: Scan, points: Points, axes: Array) -> Array:
    """(P, 3) of any length: by the winding of the faces, and where there are none, by where a scanner would stand."""
    if not len(scan.faces):
        return _towards_scanner(points.xyz, axes)
    outward = _vertex_normals(scan)[points.vertex]
    if len(loose := loose_points(scan)):
        is_loose = np.isin(points.vertex, loose)
        outward[is_loose] = _towards_scanner(points.xyz, axes)[is_loose]
    return outward


def _vertex_normals(scan: Scan) -> Array:
    corners = scan.faces.ravel()
    return np.stack([np.bincount(corners, part.repeat(3), len(scan.xyz)) for part in face_normals(scan).T], 1)


def _towards_scanner(xyz: Array, axes: Array) -> Array:
    """Towards the upper middle of the room; but what is level and too low for a ceiling was seen from above."""
    low, high = bounds_of(xyz)
    outward = low + (high - low) * SCANNER - xyz
    outward[(np.abs(axes[:, 2]) > LEVEL) & (xyz[:, 2] < low[2] + LOWEST_CEILING)] = 0, 0, 1
    return outward
