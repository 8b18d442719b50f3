"""Choosing the points that a model sees."""

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.neighbours import describe_neighbourhoods, tree_of
from pipeline.geometry.normals import face_normals
from pipeline.records import Array, Points, Scan
from pipeline.settings.schema import SamplingSettings

MAX_POINTS = 50_000_000


def sample_points(scan: Scan, settings: SamplingSettings, neighbours: int) -> Points:
    """The vertices or an area-uniform sample, optionally thinned. A cloud has no surface, so it gives its vertices."""
    rng, axis = np.random.default_rng(0), None
    xyz, rgb, vertex = scan.xyz, scan.rgb, np.arange(len(scan.xyz), dtype=np.int32)
    if settings.method == "surface" and len(scan.faces):
        xyz, rgb, vertex = _sample_surface(scan, settings.spacing, rng)
    if settings.keep < 1:
        axis, spacing = describe_neighbourhoods(xyz, neighbours)
        kept = _thin(spacing, settings.keep, rng)
        xyz, rgb, vertex, axis = xyz[kept], rgb[kept], vertex[kept], axis[kept]
    nearest = vertex if xyz is scan.xyz else tree_of(xyz).query(scan.xyz)[1].astype(np.int32)
    return Points(xyz, rgb, vertex, nearest, axis)


def _sample_surface(scan: Scan, spacing: float, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """One sample in each equal step of cumulative area. Each takes its label from its heaviest corner."""
    area = np.cumsum(np.linalg.norm(face_normals(scan), axis=1) / 2, dtype=np.float64)
    count = max(1, round(area[-1] / spacing**2))
    if count > MAX_POINTS:
        raise InputError(
            f"{area[-1]:.0f} square metres at sampling.spacing {spacing} is over the limit of {MAX_POINTS:,} points. "
            "Check that the scan is in metres, or raise the spacing."
        )
    corners = scan.faces[np.searchsorted(area, (np.arange(count) + rng.random(count)) * (area[-1] / count))]
    weights = rng.dirichlet((1, 1, 1), count).astype(np.float32)
    xyz, rgb = (np.einsum("nc,ncd->nd", weights, values[corners]) for values in (scan.xyz, scan.rgb))
    return xyz, rgb.round().astype(np.uint8), corners[np.arange(count), weights.argmax(1)]


def _thin(spacing: Array, keep: float, rng: np.random.Generator) -> Array:
    """Keep points with a chance that follows the area each stands for, so that sparse regions stay whole."""
    priority = rng.random(len(spacing)) / (np.square(spacing, dtype=np.float64) + 1e-18)
    count = max(1, round(keep * len(spacing)))
    return np.sort(np.argpartition(priority, count - 1)[:count])
