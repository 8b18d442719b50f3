"""A recorded frame beside the scan as seen from its pose: how well they agree, and a picture of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from pipeline.geometry.loose import loose_points
from pipeline.geometry.poses import unproject
from pipeline.geometry.rendering import Renderer
from pipeline.lifting.cloud import Cloud
from pipeline.lifting.images import resized_pixels, to_jpeg
from pipeline.lifting.undistortion import depth_under, pinhole_over, pixels_under, usable_under
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import MILLIMETRES, Camera, Photo, View

WIDTH = 64  # pixels across a comparison
TOLERANCE = 0.1  # metres along a ray, between depths that agree
TOLERANCE_PER_METRE = 0.02  # of depth, on top of that
CLOUD_TOLERANCE = 1 / 3  # of both, for the shortest way to a surface; this stops as many shifts as they do on a mesh
MIN_OVERLAP = 0.05  # of an image; with less, it says nothing
CLOUD_POINTS = 150_000  # a larger cloud is thinned

TILE = (240, 180)  # pixels of each picture in an overlay
GREEN, RED, GREY = (40, 200, 90), (235, 50, 50), (128, 128, 128)


@dataclass(frozen=True)
class Shot:
    """A decoded frame through a small pinhole camera."""

    name: str
    source: View | Photo
    width: int = WIDTH

    @cached_property
    def camera(self) -> Camera:
        full = pinhole_over(self.source.depth_camera if isinstance(self.source, View) else self.source.camera)
        return full.resized(self.width, max(1, round(self.width * full.height / full.width)))

    @cached_property
    def depth(self) -> Array | None:
        """As stored, which should be millimetres."""
        if isinstance(self.source, Photo):
            return None
        return depth_under(self.camera, self.source.depth_camera, self.source.depth) * self.usable

    @cached_property
    def colour(self) -> Array:
        size = self.camera.width, self.camera.height
        return pixels_under(self.camera, self._color_camera, resized_pixels(self.source.image, size))

    @cached_property
    def usable(self) -> Array:
        if self.source.usable is None:
            return np.ones((self.camera.height, self.camera.width), bool)
        return usable_under(self.camera, self._color_camera, self.source.usable)

    @property
    def _color_camera(self) -> Camera:
        return self.source.color_camera if isinstance(self.source, View) else self.source.camera


@dataclass(frozen=True)
class Comparison:
    """Each array is an image of the shot's size."""

    shot: Shot
    pose: Array  # (4, 4), that the scan is seen from
    colour: Array  # of the scan
    rendered: Array  # the scan's depth in metres, 0 where there is none
    shared: Array  # the pixels to compare, or none if they are too few
    agreement: float  # the share of them whose depths agree; for a photo, its colours' correlation. NaN with none
    agreeing: Array  # the shared pixels whose measured depth lies on the scan; none for a photo
    measured: Array | None = None  # the frame's depth in metres; None for a photo

    @property
    def places(self) -> Array:
        """(n, 3): the scan's surface in each shared pixel."""
        return unproject(self.rendered, self.shot.camera, self.pose)[self.shared]

    @property
    def colour_correlation(self) -> float:
        return correlation(self.shot.colour[self.shared], self.colour[self.shared])

    @property
    def depth_correlation(self) -> float:
        return np.nan if self.measured is None else correlation(self.measured[self.shared], self.rendered[self.shared])

    @property
    def depth_ratio(self) -> float:
        """The commonest ratio of measured to rendered depth. Swollen splats would pull a median away from it."""
        if self.measured is None or not self.shared.any():
            return np.nan
        ratios = np.sort(self.measured[self.shared] / self.rendered[self.shared])
        quarter = len(ratios) // 4
        densest = np.argmin(ratios[quarter:] / ratios[: len(ratios) - quarter])
        return float(ratios[densest + quarter // 2])


class Reference:
    """A scan that frames are compared with."""

    def __init__(self, scan: Scan) -> None:
        step = len(scan.xyz) // CLOUD_POINTS + 1
        self.scan = scan if len(scan.faces) else Scan(scan.xyz[::step].copy(), scan.rgb[::step])

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.scan)

    @cached_property
    def cloud(self) -> Cloud | None:
        """All the points of a cloud, or those that lie beside a mesh's faces."""
        loose = loose_points(self.scan)
        return Cloud(self.scan.xyz[loose], self.scan.rgb[loose]) if len(loose) else None

    def compare(self, shot: Shot, pose: Array, depth_scale: float = MILLIMETRES) -> Comparison:
        colour, rendered = self.renderer.render(pose, shot.camera)
        shared = _if_enough((rendered > 0) & (shot.usable if shot.depth is None else shot.depth > 0))
        agreeing = np.zeros_like(shared)
        if shot.depth is None:
            agreement = np.fmax(correlation(shot.colour[shared], colour[shared]), self._explained_by_cloud(shot, pose))
            return Comparison(shot, pose, colour, rendered, shared, float(agreement), agreeing)

        measured = shot.depth / depth_scale
        tolerance = tolerance_at(rendered[shared])
        if len(self.scan.faces):
            agreeing[shared] = np.abs(measured - rendered)[shared] < tolerance
        if self.cloud:
            places = unproject(measured, shot.camera, pose)[shared]
            agreeing[shared] |= self.cloud.passes_through(places, CLOUD_TOLERANCE * tolerance)
        agreement = agreeing[shared].mean() if shared.any() else np.nan
        return Comparison(shot, pose, colour, rendered, shared, float(agreement), agreeing, measured)

    def _explained_by_cloud(self, shot: Shot, pose: Array) -> float:
        """The share of a photo's variance that the bare points explain, or NaN. Only a strong likeness counts much."""
        if not self.cloud:
            return np.nan
        colour, covered = self.cloud.nearest_colours(shot.camera, pose)
        shared = _if_enough(covered & shot.usable)
        likeness = correlation(shot.colour[shared], colour[shared])
        return likeness * abs(likeness)


def _if_enough(pixels: Array) -> Array:
    return pixels & (pixels.mean() >= MIN_OVERLAP)


def tolerance_at(depth: Array) -> Array:
    return TOLERANCE + TOLERANCE_PER_METRE * depth


def correlation(a: Array, b: Array) -> float:
    """Pearson's, over all channels at once. NaN if either is empty or constant."""
    if not len(a):
        return np.nan
    a, b = a - a.mean(0), b - b.mean(0)
    spread = np.sqrt(np.square(a).sum() * np.square(b).sum())
    return float((a * b).sum() / spread) if spread else np.nan


def overlay(
    shots: Sequence[Shot], poses: Sequence[Array], reference: Reference, depth_scale: float = MILLIMETRES
) -> bytes:
    """A JPEG with a column for each frame: its photo, the scan from its pose, and one over the other."""
    larger = (replace(shot, width=TILE[0]) for shot in shots)
    columns = [_column(reference.compare(shot, pose, depth_scale)) for shot, pose in zip(larger, poses, strict=True)]
    return to_jpeg(np.concatenate(columns, 1))


def _column(compared: Comparison) -> Array:
    tint = compared.colour
    if compared.measured is not None:
        tint = np.where(compared.shared[..., None], np.where(compared.agreeing[..., None], GREEN, RED), GREY)
    blend = (compared.shot.colour // 2 + tint // 2).astype(np.uint8)
    tiles = [compared.shot.colour, compared.colour, blend]
    column = Image.fromarray(np.concatenate(tiles)).resize((TILE[0], len(tiles) * TILE[1]))
    score = "no overlap" if np.isnan(compared.agreement) else f"{compared.agreement:.0%}"
    caption = f"{compared.shot.name}: {score}"
    ImageDraw.Draw(column).text((4, 2), caption, "white", font_size=14, stroke_width=2, stroke_fill="black")
    return np.asarray(column)
