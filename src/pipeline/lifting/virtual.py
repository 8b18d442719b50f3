"""Rendered views for a scan that has no images (CLIP-cRSE, section 4.1.3)."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage

from pipeline.errors import InputError
from pipeline.geometry.poses import look_at
from pipeline.geometry.rendering import Renderer
from pipeline.geometry.sampling import bounds_of, one_per_cell
from pipeline.geometry.shading import shaded
from pipeline.geometry.surface import sample_surface
from pipeline.geometry.surfels import Surfels
from pipeline.geometry.viewpoints import find_viewpoints
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.lifting.recorded import COVERAGE_TOLERANCE, Selection, coverage_sample
from pipeline.lifting.visibility import seen_by
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Camera, View
from pipeline.settings.preparation import MAX_VIEWS, ViewSettings

RING_CAMERA = Camera(200.0, 200.0, 223.5, 223.5, 448, 448)  # 96 degrees
FREE_CAMERA = Camera(400.0, 400.0, 287.5, 215.5, 576, 432)  # 71 degrees across
HEIGHTS = 4
RING = 0.8  # of the way from the room's centre to its walls
MIN_COVERAGE = 0.05  # of the points, for a view of the ring to be kept
MIN_RING_COVERAGE = 0.75
FULL_RING = 16  # fewer views than this are not expected to cover a room
DENSE, FINEST = 500_000, 0.01  # a scan of more points is rendered from those that a pixel can tell apart
GRID_CELLS = 200_000
CLEARANCE = 2  # cells between a camera and any surface; narrower gaps do not connect free space


def render_virtual(scan: Scan, settings: ViewSettings, threads: int = 1) -> Selection:
    """The paper's ring; or as many views as cover the scan, if asked for or if the ring fails, as on a whole floor."""
    surfels = Surfels.of(scan)
    studio = _Studio(scan, surfels.area, threads)
    if settings.select == "uniform":
        xyz = surfels.xyz.astype(np.float32) if len(scan.faces) else coverage_sample(scan.xyz)
        ring = studio.shoot(ring_of_cameras(scan, settings.count), RING_CAMERA)
        sights = [seen_by(xyz, view, COVERAGE_TOLERANCE) for view in ring]
        kept = [index for index, seen in enumerate(sights) if len(seen) >= MIN_COVERAGE * len(xyz)]
        covered = len(np.unique(np.concatenate(sights))) / len(xyz)
        if kept and (covered >= MIN_RING_COVERAGE or settings.count < FULL_RING):
            return Selection([ring[index] for index in kept], len(ring) - len(kept))
    views = studio.shoot(find_viewpoints(scan, surfels.area, FREE_CAMERA, MAX_VIEWS), FREE_CAMERA)
    if not any(view.depth.any() for view in views):
        raise InputError("No virtual view sees the scan. Check that it shows surfaces, and its unit.")
    return Selection(views, 0)


class _Studio:
    def __init__(self, scan: Scan, area: float, threads: int) -> None:
        if len(scan.xyz) > DENSE and scan.texels is None:
            spacing = max(FINEST, np.sqrt(area / DENSE / 8))
            kept = one_per_cell(scan.xyz, spacing)[0]  # which also sorts them by place
            scan = (
                Scan(scan.xyz[kept], scan.rgb[kept]) if not len(scan.faces) or 3 * len(kept) < len(scan.xyz) else scan
            )
        self.renderer, self.threads = Renderer(scan if scan.has_colour else shaded(scan), threads), threads

    def shoot(self, poses: list[Array], camera: Camera) -> list[View]:
        def one(index: int, pose: Array) -> View:
            rgb, depth = self.renderer.render(pose, camera)
            return View(f"virtual-{index}", pose, camera, camera, to_jpeg(rgb), to_millimetres(depth))

        with ThreadPoolExecutor(self.threads) as pool:
            return list(progress(pool.map(one, range(len(poses)), poses), "Rendering", total=len(poses)))


def ring_of_cameras(scan: Scan, count: int) -> list[Array]:
    """Cameras stand inside the room, so that no wall hides it, and in its open space, so that no cupboard holds one."""
    low, high = bounds_of(scan.xyz)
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
