"""Choosing the points that a model sees."""

import numpy as np

from pipeline.geometry.loose import loose_points
from pipeline.geometry.neighbours import describe_neighbourhoods, tree_of
from pipeline.geometry.surface import face_areas, sample_surface
from pipeline.records import Array
from pipeline.records.scans import Points, Scan
from pipeline.settings.preparation import SamplingSettings

COARSE_FACE = 3  # spacings along the side of a square with a face's area
COARSE_SHARE = 0.05  # of a mesh's area
BOUNDS_SAMPLES = 200_000
BOUNDS_QUANTILES = 0.001, 0.999
CELL_BITS = 21  # for each axis of a cell's key; cells that are 2^21 apart would share one, and that is 40 km


def sample_points(scan: Scan, settings: SamplingSettings, neighbours: int) -> Points:
    """The vertices or an area-uniform sample, optionally thinned. A cloud has no surface, so it gives its vertices."""
    rng = np.random.default_rng(0)
    if settings.method == "surface" and len(scan.faces):
        xyz, rgb, vertex = sample_scan(scan, settings.spacing, rng)
    else:
        xyz, rgb, vertex = scan.xyz, scan.rgb, np.arange(len(scan.xyz), dtype=np.int32)
    axis = None
    if settings.keep < 1:
        axis, spacing = describe_neighbourhoods(xyz, neighbours)
        kept = _thin(spacing, settings.keep, rng)
        xyz, rgb, vertex, axis = xyz[kept], rgb[kept], vertex[kept], axis[kept]
    nearest = vertex if xyz is scan.xyz else tree_of(xyz).query(scan.xyz)[1].astype(np.int32)
    return Points(xyz, rgb, vertex, nearest, axis)


def sample_scan(scan: Scan, spacing: float, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Positions, colours and vertices about `spacing` apart, on a mesh's faces and among any loose points."""
    xyz, rgb, vertex = sample_surface(scan, spacing, rng)
    loose = loose_points(scan)
    if not len(loose):
        return xyz, rgb, vertex
    loose = loose[one_per_cell(scan.xyz[loose], spacing)[0]]
    return np.vstack([xyz, scan.xyz[loose]]), np.vstack([rgb, scan.rgb[loose]]), np.append(vertex, loose)


def dense_positions(scan: Scan, spacing: float, rng: np.random.Generator) -> Array:
    """Points on every surface of a scan. A mesh's large faces hold no vertices, yet they are walls."""
    return sample_scan(scan, spacing, rng)[0] if len(scan.faces) else scan.xyz


def sample_evenly(scan: Scan, spacing: float) -> Points:
    """Points about `spacing` apart, be the scan a few large faces or a dense cloud."""
    if is_coarse(scan, spacing):
        return sample_points(scan, SamplingSettings("surface", spacing), 0)
    vertex, nearest = one_per_cell(scan.xyz, spacing)
    return Points(scan.xyz[vertex], scan.rgb[vertex], vertex, nearest)


def is_coarse(scan: Scan, spacing: float) -> bool:
    """Whether a mesh's vertices say too little about its surface, or about its texture."""
    areas = face_areas(scan)
    if not areas.any():
        return False
    coarse_area = areas[areas > (COARSE_FACE * spacing) ** 2].sum()
    return scan.texels is not None or bool(coarse_area > COARSE_SHARE * areas.sum())


def bounds_of(xyz: Array) -> Array:
    """(2, 3): the lowest and the highest corner, without stray points."""
    return np.quantile(xyz[:: len(xyz) // BOUNDS_SAMPLES + 1], BOUNDS_QUANTILES, axis=0).astype(np.float64)


def evenly_spread(total: int, count: int) -> list[int]:
    """Up to `count` places among `total`, from the first to the last."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()


def one_per_cell(xyz: Array, size: float) -> tuple[Array, Array]:
    """The first point in each cell of a grid, and for every point, which of those shares its cell."""
    keys = np.zeros(len(xyz), np.int64)
    for axis in xyz.T:
        cells = ((axis - axis.min()) / np.float32(size)).astype(np.int64)
        keys = keys << CELL_BITS | cells & (1 << CELL_BITS) - 1
    _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
    return first.astype(np.int32), cell.astype(np.int32)


def _thin(spacing: Array, keep: float, rng: np.random.Generator) -> Array:
    """Keep points with a chance that follows the area each stands for, so that sparse regions stay whole."""
    priority = rng.random(len(spacing)) / (np.square(spacing, dtype=np.float64) + 1e-18)
    count = max(1, round(keep * len(spacing)))
    return np.sort(np.argpartition(priority, count - 1)[:count])
