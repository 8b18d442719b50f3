"""A ring of cameras around one room, which all face its centre (CLIP-cRSE, section 4.1.3)."""

import math

import numpy as np
from scipy import ndimage

from pipeline.geometry.poses import look_at
from pipeline.geometry.sampling import bounds_of, dense_positions
from pipeline.records import Array
from pipeline.records.scans import Scan

HEIGHTS = 4
AZIMUTHS = 8  # at each height
RING = 0.8  # of the way from the room's centre to its walls
TOP_GAP = 0.6  # from the highest cameras to the ceiling, in steps between two heights
OPEN_HEIGHT = 0.6  # of its shorter side: how high a scan without a ceiling is taken to be, at least
THINNEST_SHARE = 0.02  # of its longest side: how thick a scan is taken to be, at least
THINNEST = 0.01  # metres
GRID_CELLS = 200_000
MOST_SAMPLES_ALONG = 400
CLEARANCE = 2  # cells between a camera and any surface; narrower gaps do not connect free space
PLAN_CELLS = 24  # along each side
OUTER_BAND = 0.3  # of the height, in which a floor or a ceiling lies
ROOFED = 0.6  # of the floor plan


def ring_of_cameras(scan: Scan, count: int) -> list[Array]:
    """Cameras stand inside the room, so that no wall hides it, and in its open space, so that no cupboard holds one."""
    low, high = bounds_of(scan.xyz)
    centre = (low + high) / 2
    size = np.maximum(high - low, max(THINNEST_SHARE * (high - low).max(), THINNEST))
    spacing = max(_cell_size(size) / 2, size.max() / MOST_SAMPLES_ALONG)
    surface = dense_positions(scan, spacing, np.random.default_rng(0))
    if not _has_ceiling(surface, low, size):  # a low, open scan such as a table is seen from above
        size[2] = max(size[2], OPEN_HEIGHT * size[:2].min())
    free = _open_space(surface, low, size)

    heights = min(HEIGHTS, math.ceil(count / AZIMUTHS))
    poses = []
    for index in range(count):
        angle = 2 * np.pi * index / count
        direction = np.array([np.cos(angle), np.sin(angle)])
        across = 0.5 + 0.5 * RING * direction / np.abs(direction).max()
        ideal = low + size * (*across, (index % heights + 1) / (heights + TOP_GAP))
        eye = free[np.square(free - ideal).sum(1).argmin()] if len(free) else ideal
        poses.append(look_at(eye, centre))
    return poses


def _cell_size(size: Array) -> float:
    return float(size.prod() / GRID_CELLS) ** (1 / 3)


def _has_ceiling(xyz: Array, low: Array, size: Array) -> bool:
    share = (xyz - low) / size
    plan = (share[:, :2].clip(0, 0.999) * PLAN_CELLS).astype(int) @ (PLAN_CELLS, 1)
    roofed = np.unique(plan[share[:, 2] > 1 - OUTER_BAND])
    floored = np.unique(plan[share[:, 2] < OUTER_BAND])
    return len(np.intersect1d(roofed, floored)) > ROOFED * len(np.unique(plan))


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
