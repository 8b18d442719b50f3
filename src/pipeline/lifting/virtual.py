"""Rendered views for a scan that has no images (CLIP-cRSE, section 4.1.3)."""

import math

import numpy as np
from scipy import ndimage

from pipeline.errors import InputError
from pipeline.geometry.poses import look_at
from pipeline.geometry.rendering import Renderer
from pipeline.geometry.surface import sample_surface
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.lifting.recorded import COVERAGE_TOLERANCE, Selection, coverage_sample
from pipeline.lifting.visibility import seen_by
from pipeline.records import Array, Camera, Scan, View

CAMERA = Camera(200.0, 200.0, 223.5, 223.5, 448, 448)  # 96 degrees
HEIGHTS = 4
RING = 0.8  # of the way from the room's centre to its walls
MIN_COVERAGE = 0.05
GRID_CELLS = 200_000
CLEARANCE = 2  # cells between a camera and any surface; narrower gaps do not connect free space


def render_virtual(scan: Scan, count: int) -> Selection:
    """Azimuths times heights, all facing the centre. Views that see under 5% of the points are dropped."""
    renderer, xyz, views = Renderer(scan), coverage_sample(scan.xyz), []
    for index, pose in enumerate(place_cameras(scan, count)):
        rgb, depth = renderer.render(pose, CAMERA)
        view = View(f"virtual-{index}", pose, CAMERA, CAMERA, to_jpeg(rgb), to_millimetres(depth))
        if len(seen_by(xyz, view, COVERAGE_TOLERANCE)) >= MIN_COVERAGE * len(xyz):
            views.append(view)
    if not views:
        raise InputError(
            f"No virtual view sees {MIN_COVERAGE:.0%} of the scan. Check that it is one room, in metres, with +z up."
        )
    return Selection(views, count - len(views))


def place_cameras(scan: Scan, count: int) -> list[Array]:
    """Cameras stand inside the room, so that no wall hides it, and in its open space, so that no cupboard holds one."""
    low, high = np.quantile(scan.xyz, (0.001, 0.999), axis=0).astype(np.float64)
    centre, size = (low + high) / 2, np.maximum(high - low, max(0.02 * (high - low).max(), 0.01))
    surface = _dense_surface(scan, size)
    if not _has_ceiling(surface, low, size):  # a low, open scan such as a table is seen from above
        size[2] = max(size[2], 0.6 * size[:2].min())
    free = _open_space(surface, low, size)

    heights = min(HEIGHTS, math.ceil(count / 8))
    poses = []
    for index in range(count):
        level = index % heights
        angle = 2 * np.pi * index / count
        direction = np.array([np.cos(angle), np.sin(angle)])
        across = 0.5 + 0.5 * RING * direction / np.abs(direction).max()
        ideal = low + size * (*across, (level + 1) / (heights + 0.6))
        poses.append(look_at(free[np.square(free - ideal).sum(1).argmin()] if len(free) else ideal, centre))
    return poses


def _cell_size(size: Array) -> float:
    return float(size.prod() / GRID_CELLS) ** (1 / 3)


def _dense_surface(scan: Scan, size: Array) -> Array:
    """A mesh's large faces hold no vertices, yet they are walls."""
    spacing = max(_cell_size(size) / 2, size.max() / 400)
    return sample_surface(scan, spacing, np.random.default_rng(0))[0] if len(scan.faces) else scan.xyz


def _has_ceiling(xyz: Array, low: Array, size: Array) -> bool:
    share = (xyz - low) / size
    plan = (share[:, :2].clip(0, 0.999) * 24).astype(int) @ (24, 1)
    roofed, floored = (np.unique(plan[part]) for part in (share[:, 2] > 0.7, share[:, 2] < 0.3))
    return len(np.intersect1d(roofed, floored)) > 0.6 * len(np.unique(plan))


def _open_space(xyz: Array, low: Array, size: Array) -> Array:
    """The centres of the cells in the largest connected empty region."""
    cell = _cell_size(size)
    shape = np.ceil(size / cell).astype(int)
    occupied = np.zeros(shape, bool)
    cells = np.floor((xyz - low) / cell).astype(int)
    occupied[tuple(cells[((cells >= -1) & (cells <= shape)).all(1)].clip(0, shape - 1).T)] = True
    regions, _ = ndimage.label(~ndimage.maximum_filter(occupied, 2 * CLEARANCE + 1))
    volumes = np.bincount(regions.ravel(), minlength=2)[1:]
    return low + (np.argwhere(regions == volumes.argmax() + 1) + 0.5) * cell
