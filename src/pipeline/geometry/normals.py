"""Normals that point out of the surface."""

import numpy as np

from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.surface import face_normals
from pipeline.records import Array, Normals, Points, Scan


def estimate_normals(scan: Scan, points: Points, k: int) -> Normals:
    """A mesh's faces give the side; a cloud's normals face the upper middle of the room."""
    axes = points.axis if points.axis is not None else describe_neighbourhoods(points.xyz, k)[0]
    if len(scan.faces):
        outward = _vertex_normals(scan)[points.vertex]
    else:
        low, high = points.xyz.min(0), points.xyz.max(0)
        outward = low + (high - low) * (0.5, 0.5, 0.75) - points.xyz
    return Normals(np.where((axes * outward).sum(1, keepdims=True) < 0, -axes, axes).astype(np.float16))


def _vertex_normals(scan: Scan) -> Array:
    corners = scan.faces.ravel()
    return np.stack([np.bincount(corners, part.repeat(3), len(scan.xyz)) for part in face_normals(scan).T], 1)
