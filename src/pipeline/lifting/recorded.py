"""Choosing views among a scan's recorded frames, decoding only those."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.poses import is_rigid
from pipeline.geometry.rendering import Renderer
from pipeline.lifting.images import to_millimetres
from pipeline.lifting.visibility import seen_by, through_lens
from pipeline.records import Array, Camera, Frame, Photo, Scan, View
from pipeline.settings.schema import ViewSettings

log = logging.getLogger(__name__)

COVERAGE_TOLERANCE = 0.05  # metres; its own, so that a new projection tolerance encodes nothing
COVERAGE_POINTS = 50_000
CANDIDATES_PER_VIEW = 4
CAST_WIDTH = 800  # pixels across a ray-cast depth map
MAX_TANGENT = 2.5  # of a ray-cast depth map's half angle, as a fisheye can reach 90 degrees


@dataclass(frozen=True)
class Selection:
    views: list[View]
    skipped: int  # frames with a lost pose or an empty depth map, or virtual views that saw too little


def select_recorded(scan: Scan, frames: Sequence[Frame], settings: ViewSettings) -> Selection:
    decoder = _Decoder(scan)
    posed = [frame for frame in frames if is_rigid(frame.pose)]
    wanted = settings.count * (CANDIDATES_PER_VIEW if settings.select == "coverage" else 1)
    views, empty = _spread_evenly(posed, wanted, decoder)
    lost = len(frames) - len(posed)
    if not views:
        raise InputError(
            f"None of the {len(frames)} frames is usable: {lost} have a lost or non-rigid pose and {empty} have no "
            "depth. Download or export them again, or set views.virtual to render views instead."
        )
    if lost or empty:
        log.info("Skipped %d frames with a lost pose and %d with no depth", lost, empty)
    if settings.select == "coverage":
        views = _cover_greedily(scan.xyz, views, settings.count)
    return Selection(views, lost + empty)


def coverage_sample(xyz: Array) -> Array:
    return np.ascontiguousarray(xyz[:: -(-len(xyz) // COVERAGE_POINTS)])


def _spread_evenly(frames: Sequence[Frame], count: int, decoder: "_Decoder") -> tuple[list[View], int]:
    """Frame round(k (M - 1) / (count - 1)) for each k. One without depth gives way to its nearest unused neighbour."""
    places = np.linspace(0, len(frames) - 1, min(count, len(frames))).round().astype(int)
    views, empty = {}, 0
    spare = set(range(len(frames))) - set(places.tolist())
    for place in places.tolist():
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
    """Each pick adds the most unseen points; those seen already count a little, which spreads the last picks."""
    xyz = coverage_sample(xyz)
    remaining = {index: seen_by(xyz, view, COVERAGE_TOLERANCE) for index, view in enumerate(views)}
    worth, chosen = np.ones(len(xyz)), list[int]()
    while remaining and len(chosen) < count:
        chosen.append(max(remaining, key=lambda index: worth[remaining[index]].sum()))
        worth[remaining.pop(chosen[-1])] *= 0.01
    return [views[index] for index in sorted(chosen)]


class _Decoder:
    """Decodes frames into the scan's frame, and ray-casts depth for photos that have none."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.scan)

    def decode(self, frame: Frame) -> View:
        pose = frame.pose.astype(np.float64)
        pose[:3, 3] -= self.scan.origin
        shot = frame.load()
        if isinstance(shot, View):
            return replace(shot, pose=pose)
        sensor = _pinhole_over(shot.camera)
        depth = to_millimetres(self.renderer.render(pose, sensor)[1])
        if shot.usable is not None:
            depth *= _usable_through(sensor, shot, shot.usable)
        return View(frame.name, pose, shot.camera, sensor, shot.image, depth)


def _pinhole_over(camera: Camera) -> Camera:
    """A pinhole camera that sees what `camera` does."""
    sensor = replace(camera, lens="pinhole", distortion=(0.0,) * 4)
    if camera.lens == "fisheye":
        angle = min(camera.width / 2 / camera.fx, np.arctan(MAX_TANGENT))
        wider = float(np.tan(angle) * camera.fx / (camera.width / 2))
        sensor = replace(sensor, fx=camera.fx / wider, fy=camera.fy / wider)
    width = min(CAST_WIDTH, camera.width)
    return sensor.resized(width, round(camera.height * width / camera.width))


def _usable_through(sensor: Camera, photo: Photo, usable: Array) -> Array:
    rows, columns = np.indices((sensor.height, sensor.width)).reshape(2, -1)
    masked = photo.camera.resized(usable.shape[1], usable.shape[0])
    u, v = through_lens(masked, (columns - sensor.cx) / sensor.fx, (rows - sensor.cy) / sensor.fy).round().astype(int).T
    return usable[v.clip(0, masked.height - 1), u.clip(0, masked.width - 1)].reshape(sensor.height, sensor.width)
