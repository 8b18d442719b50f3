"""Choosing the points that a model sees."""

import numpy as np

from pipeline.geometry.neighbours import describe_neighbourhoods, tree_of
from pipeline.geometry.surface import sample_surface
from pipeline.records import Array, Points, Scan
from pipeline.settings.schema import SamplingSettings


def sample_points(scan: Scan, settings: SamplingSettings, neighbours: int) -> Points:
    """The vertices or an area-uniform sample, optionally thinned. A cloud has no surface, so it gives its vertices."""
    rng, axis = np.random.default_rng(0), None
    xyz, rgb, vertex = scan.xyz, scan.rgb, np.arange(len(scan.xyz), dtype=np.int32)
    if settings.method == "surface" and len(scan.faces):
        xyz, rgb, vertex = sample_surface(scan, settings.spacing, rng)
    if settings.keep < 1:
        axis, spacing = describe_neighbourhoods(xyz, neighbours)
        kept = _thin(spacing, settings.keep, rng)
        xyz, rgb, vertex, axis = xyz[kept], rgb[kept], vertex[kept], axis[kept]
    nearest = vertex if xyz is scan.xyz else tree_of(xyz).query(scan.xyz)[1].astype(np.int32)
    return Points(xyz, rgb, vertex, nearest, axis)


def _thin(spacing: Array, keep: float, rng: np.random.Generator) -> Array:
    """Keep points with a chance that follows the area each stands for, so that sparse regions stay whole."""
    priority = rng.random(len(spacing)) / (np.square(spacing, dtype=np.float64) + 1e-18)
    count = max(1, round(keep * len(spacing)))
    return np.sort(np.argpartition(priority, count - 1)[:count])
