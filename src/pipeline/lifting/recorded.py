"""Choosing views among a scan's recorded frames, decoding only those."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.poses import is_rigid
from pipeline.geometry.rendering import Renderer
from pipeline.geometry.sampling import evenly_spread
from pipeline.geometry.viewpoints import cover_greedily
from pipeline.lifting.images import to_millimetres
from pipeline.lifting.undistortion import depth_under, pinhole_over, usable_under
from pipeline.lifting.visibility import seen_by
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Frame, Photo, View
from pipeline.settings.preparation import ViewSettings

log = logging.getLogger(__name__)

COVERAGE_TOLERANCE = 0.05  # metres; its own, so that a new projection tolerance encodes nothing
COVERAGE_POINTS = 50_000
CANDIDATES_PER_VIEW = 4
SEEN_AGAIN = 0.01  # what a point that is seen already counts for, which spreads the last picks


@dataclass(frozen=True)
class Selection:
    views: list[View]
    skipped: int  # frames with a lost pose or an empty depth map, or virtual views that saw too little


def select_recorded(scan: Scan, frames: Sequence[Frame], settings: ViewSettings) -> Selection:
    """The frames must be in the scan's frame, as `Aligner.placed` gives them."""
    decoder = _Decoder(scan)
    posed = [frame for frame in frames if is_rigid(frame.pose)]
    wanted = settings.count * (CANDIDATES_PER_VIEW if settings.select == "coverage" else 1)
    views, empty = _spread_evenly(posed, wanted, decoder)
    lost = len(frames) - len(posed)
    if not views:
        raise InputError(
            f"None of the {len(frames)} frames is usable: {lost} have a lost or non-rigid pose and {empty} have no "
            "depth. Export them again with depth in millimetres, or do without frames (for a dataset, views.virtual)."
        )
    if lost or empty:
        log.info("Skipped %d frames with a lost pose and %d with no depth", lost, empty)
    if settings.select == "coverage":
        views = _cover_greedily(scan.xyz, views, settings.count)
    return Selection(views, lost + empty)


def coverage_sample(xyz: Array) -> Array:
    return np.asfortranarray(xyz[:: -(-len(xyz) // COVERAGE_POINTS)])


def _spread_evenly(frames: Sequence[Frame], count: int, decoder: "_Decoder") -> tuple[list[View], int]:
    """Frame round(k (M - 1) / (count - 1)) for each k. One without depth gives way to its nearest unused neighbour.

    Returns the views, and how many frames had no depth.
    """
    places = evenly_spread(len(frames), count)
    views = {}
    empty = 0
    spare = set(range(len(frames))) - set(places)
    for place in places:
        index: int | None = place
        while index is not None:
            view = decoder.decode(frames[index])
            if view.depth.any():
                views[index] = view
                break
            empty += 1
            index = min(spare, key=lambda other: (abs(other - place), other), default=None)
            spare -= {index}
    return [views[index] for index in sorted(views)], empty


def _cover_greedily(xyz: Array, views: list[View], count: int) -> list[View]:
    """Each pick adds the most unseen points."""
    xyz = coverage_sample(xyz)
    sights = [seen_by(xyz, view, COVERAGE_TOLERANCE) for view in views]
    return [views[index] for index in sorted(cover_greedily(sights, len(xyz), count, SEEN_AGAIN))]


class _Decoder:
    """Decodes a frame to a view whose depth map is a pinhole's, with no reading where the photo is masked."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.scan)

    def decode(self, frame: Frame) -> View:
        loaded = frame.load()
        view = self._with_cast_depth(frame, loaded) if isinstance(loaded, Photo) else loaded
        if view.depth_camera.lens != "pinhole":
            pinhole = pinhole_over(view.depth_camera)
            view = replace(view, depth_camera=pinhole, depth=depth_under(pinhole, view.depth_camera, view.depth))
        if view.usable is not None:
            usable = usable_under(view.depth_camera, view.color_camera, view.usable)
            view = replace(view, depth=view.depth * usable, usable=None)
        return view

    def _with_cast_depth(self, frame: Frame, photo: Photo) -> View:
        pinhole = pinhole_over(photo.camera)
        _, metres = self.renderer.render(frame.pose, pinhole)
        return View(frame.name, frame.pose, photo.camera, pinhole, photo.image, to_millimetres(metres), photo.usable)
