"""Rendered views for a scan that has no images (CLIP-cRSE, section 4.1.3)."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from pipeline.errors import InputError
from pipeline.geometry.lighting import lit
from pipeline.geometry.rendering import Renderer
from pipeline.geometry.ring import ring_of_cameras
from pipeline.geometry.sampling import is_coarse, one_per_cell
from pipeline.geometry.shading import shaded
from pipeline.geometry.surfels import Surfels
from pipeline.geometry.vantage import find_vantage
from pipeline.geometry.viewpoints import find_fixed_viewpoints, find_viewpoints
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.lifting.recorded import COVERAGE_TOLERANCE, Selection, coverage_sample
from pipeline.lifting.visibility import seen_by
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import RENDERED, Camera, View
from pipeline.settings.preparation import MAX_VIEWS, ViewSettings

RING_CAMERA = Camera(200.0, 200.0, 223.5, 223.5, 448, 448)  # 96 degrees
FREE_CAMERA = Camera(400.0, 400.0, 287.5, 215.5, 576, 432)  # 71 degrees across
MIN_COVERAGE = 0.05  # of the points, for a view of the ring to be kept
MIN_RING_COVERAGE = 0.75
FULL_RING = 16  # fewer views than this are not expected to cover a room
DENSE = 500_000  # points, past which a scan is rendered from those that a pixel can tell apart
FINEST = 0.01  # metres between those, at least
MOST_POINTS = 8 * DENSE  # of those
WORTH_THINNING = 3  # times fewer points, for a mesh to be drawn as a cloud

# Lit views
FINE_DETAIL = 0.003  # metres between vertices, whose colours then fill a whole image
LEAST_WIDTH = 256  # pixels, for a coarser scan; a whole number of patches
PLASTER = 200  # the grey of a lit scan that has no colour
FILL_LIGHT = 0.4  # of the full light, where the colours already hold the room's own
ROUGHEST_MESH = 0.02  # metres; larger faces are flat by design, and need no more smoothing


def render_virtual(scan: Scan, settings: ViewSettings, threads: int = 1, most: int = MAX_VIEWS) -> Selection:
    """The paper's ring; or as many views as cover the scan, if asked for or if the ring fails, as on a whole floor."""
    surfels = Surfels.of(scan)
    studio = _Studio(_thinned(scan, surfels.area), surfels.area, settings.lit, threads)
    if settings.select == "uniform":
        xyz = surfels.xyz.astype(np.float32) if len(scan.faces) else coverage_sample(scan.xyz)
        ring = studio.views(ring_of_cameras(scan, settings.count), RING_CAMERA)
        sights = [seen_by(xyz, view, COVERAGE_TOLERANCE) for view in ring]
        kept = [view for view, seen in zip(ring, sights, strict=True) if len(seen) >= MIN_COVERAGE * len(xyz)]
        covered = len(np.unique(np.concatenate(sights))) / len(xyz)
        if kept and (covered >= MIN_RING_COVERAGE or settings.count < FULL_RING):
            return Selection(kept, len(ring) - len(kept))
    views, others = [], min(most, settings.count if settings.lit else MAX_VIEWS)  # a lit view costs its masks too
    vantage = None if settings.cameras == "fixed" else find_vantage(surfels)
    if vantage and (vantage.is_whole or not settings.lit):
        views = [replace(studio.views([vantage.pose], vantage.camera)[0], name=f"{RENDERED}vantage")]
        others = 0 if settings.lit else settings.count - 1  # with their holes, they would not pass for photos
    if settings.cameras == "fixed":
        views = studio.views(find_fixed_viewpoints(scan, surfels.area, FREE_CAMERA, others), FREE_CAMERA)
    elif others:
        views += studio.views(find_viewpoints(scan, surfels, FREE_CAMERA, others), FREE_CAMERA)
    if not any(view.depth.any() for view in views):
        raise InputError("No virtual view sees the scan. Check that it shows surfaces, and its unit.")
    return Selection(views, 0)


def _thinned(scan: Scan, area: float) -> Scan:
    """A very dense scan as a cloud of fewer points. Large faces and textures have no points to stand for them."""
    spacing = max(FINEST, np.sqrt(area / MOST_POINTS))
    if len(scan.xyz) <= DENSE or is_coarse(scan, spacing):
        return scan
    kept = one_per_cell(scan.xyz, spacing)[0]  # which also sorts them by place
    if len(scan.faces) and WORTH_THINNING * len(kept) >= len(scan.xyz):
        return scan
    return Scan(scan.xyz[kept], scan.rgb[kept])


class _Studio:
    def __init__(self, scan: Scan, area: float, is_lit: bool, threads: int) -> None:
        self.light = FILL_LIGHT if scan.has_colour else 1.0
        if not scan.has_colour:
            scan = replace(scan, rgb=np.full_like(scan.rgb, PLASTER), texels=None) if is_lit else shaded(scan)
        self.renderer = Renderer(scan, threads, is_sharp=is_lit)
        self.is_lit = is_lit
        self.threads = threads
        self.is_cloud = not len(scan.faces)
        self.spacing = min(np.sqrt(area / len(scan.xyz)), np.inf if self.is_cloud else ROUGHEST_MESH)

    def views(self, poses: list[Array], camera: Camera) -> list[View]:
        with ThreadPoolExecutor(self.threads) as pool:
            views = pool.map(partial(self._view, camera), range(len(poses)), poses)
            return list(progress(views, "Rendering", total=len(poses)))

    def _view(self, camera: Camera, index: int, pose: Array) -> View:
        rgb, depth = self.renderer.render(pose, camera)
        color_camera = camera
        if self.is_lit:
            color_camera = camera.resized(*self._size(camera))
            image = Image.fromarray(lit(rgb, depth, camera, self.spacing, self.light, self.is_cloud))
            rgb = np.asarray(image.resize(self._size(camera), Image.Resampling.LANCZOS))
        return View(f"{RENDERED}{index}", pose, color_camera, camera, to_jpeg(rgb), to_millimetres(depth))

    def _size(self, camera: Camera) -> tuple[int, int]:
        """An image that is larger than its detail looks blurred, which encoders mind more than a small one."""
        detail = 1 if self.renderer.scan.texels is not None else FINE_DETAIL / self.spacing
        scale = np.clip(detail, LEAST_WIDTH / camera.width, 1)
        return round(scale * camera.width), round(scale * camera.height)
