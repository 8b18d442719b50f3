"""A recorded frame beside the scan as rendered from its pose: how well they agree, and a picture of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from pipeline.geometry.rendering import Renderer
from pipeline.lifting.images import resized_pixels, to_jpeg
from pipeline.lifting.visibility import pinhole_over, pixels_under
from pipeline.records import Array
from pipeline.records.views import Camera, Photo, View

WITHIN, WITHIN_PER_METRE = 0.1, 0.02  # metres between measured and rendered depth that still agree
MIN_OVERLAP = 0.05  # of an image; with less, it says nothing
AGREES, DIFFERS = (40, 200, 90), (235, 50, 50)


@dataclass(frozen=True)
class Shot:
    """A decoded frame through a small pinhole camera."""

    name: str
    source: View | Photo
    width: int

    @cached_property
    def camera(self) -> Camera:
        full = self.source.depth_camera if isinstance(self.source, View) else pinhole_over(self.source.camera)
        return full.resized(self.width, max(1, round(self.width * full.height / full.width)))

    @cached_property
    def depth(self) -> Array | None:
        """As stored, which should be millimetres."""
        if isinstance(self.source, Photo):
            return None
        return pixels_under(self.camera, self.source.depth_camera, self.source.depth)

    @cached_property
    def colour(self) -> Array:
        lens = self.source.color_camera if isinstance(self.source, View) else self.source.camera
        size = self.camera.width, self.camera.height
        return pixels_under(self.camera, lens, resized_pixels(self.source.image, size))


@dataclass(frozen=True)
class Comparison:
    shot: Shot
    measured: Array | None  # metres, 0 for no reading
    colour: Array
    rendered: Array

    @staticmethod
    def of(shot: Shot, pose: Array, renderer: Renderer, depth_scale: float = 1000) -> "Comparison":
        measured = None if shot.depth is None else shot.depth / depth_scale
        return Comparison(shot, measured, *renderer.render(pose, shot.camera))

    @cached_property
    def shared(self) -> Array:
        """The pixels to compare, or none if they are too few."""
        shared = (self.rendered > 0) & (True if self.measured is None else self.measured > 0)
        return shared & (shared.mean() >= MIN_OVERLAP)

    @property
    def agreeing(self) -> Array:
        assert self.measured is not None
        return self.shared & (np.abs(self.measured - self.rendered) < WITHIN + WITHIN_PER_METRE * self.rendered)

    @property
    def agreement(self) -> float:
        """The share of pixels whose depths agree; for a photo, its colours' correlation with the scan's. Or NaN."""
        if self.measured is None or not self.shared.any():
            return self.colour_correlation
        return float(self.agreeing.sum() / self.shared.sum())

    @property
    def colour_correlation(self) -> float:
        return _correlation(self.shot.colour[self.shared], self.colour[self.shared])

    @property
    def depth_correlation(self) -> float:
        return np.nan if self.measured is None else _correlation(self.measured[self.shared], self.rendered[self.shared])

    @property
    def depth_ratio(self) -> float:
        """Measured over rendered."""
        if self.measured is None or not self.shared.any():
            return np.nan
        return float(np.median(self.measured[self.shared] / self.rendered[self.shared]))


def overlay(shots: Sequence[Shot], poses: Sequence[Array], renderer: Renderer, depth_scale: float = 1000) -> bytes:
    """A JPEG with a column for each frame: its photo, the scan from its pose, and one over the other."""
    columns = []
    for shot, pose in zip(shots, poses, strict=True):
        each = Comparison.of(replace(shot, width=240), pose, renderer, depth_scale)
        tint = each.colour
        if each.measured is not None:
            tint = np.where(each.shared[..., None], np.where(each.agreeing[..., None], AGREES, DIFFERS), 128)
        blend = (each.shot.colour // 2 + tint // 2).astype(np.uint8)
        column = Image.fromarray(np.concatenate([each.shot.colour, each.colour, blend])).resize((240, 540))
        score = "no overlap" if np.isnan(each.agreement) else f"{each.agreement:.0%}"
        ImageDraw.Draw(column).text(
            (4, 2), f"{shot.name}: {score}", "white", font_size=14, stroke_width=2, stroke_fill="black"
        )
        columns.append(np.asarray(column))
    return to_jpeg(np.concatenate(columns, 1))


def _correlation(a: Array, b: Array) -> float:
    if not len(a):
        return np.nan
    a, b = a - a.mean(0), b - b.mean(0)
    spread = np.sqrt(np.square(a).sum() * np.square(b).sum())
    return float((a * b).sum() / spread) if spread else np.nan
