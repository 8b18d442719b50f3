"""A recorded frame beside the scan as seen from its pose: how well they agree, and a picture of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pipeline.geometry.neighbours import tree_of
from pipeline.geometry.poses import project, unproject
from pipeline.geometry.rendering import Renderer
from pipeline.geometry.sampling import evenly_spread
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
GAP_NEIGHBOURS = 4
MAX_GAP = 4  # times the median gap, so that a stray point vouches for nothing
GAP_SAMPLES = 1000  # points that the median is taken over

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
    colour: Array  # of the scan
    rendered: Array  # the scan's depth in metres, 0 where there is none
    shared: Array  # the pixels to compare, or none if they are too few
    agreement: float  # the share of them whose depths agree; for a photo, its colours' correlation. NaN with none
    measured: Array | None = None  # the frame's depth in metres; None for a photo
    agreeing: Array | None = None  # the shared pixels whose measured depth lies on the scan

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
    """A scan that frames are compared with.

    A cloud is judged by its points, as its rendering misleads. Splats swell outlines and close openings, and so hide
    what lies behind them, which in a deep or cluttered room is most of the picture.
    """

    def __init__(self, scan: Scan) -> None:
        self.is_cloud = not len(scan.faces)
        step = len(scan.xyz) // CLOUD_POINTS + 1
        self.scan = Scan(scan.xyz[::step].copy(), scan.rgb[::step]) if self.is_cloud else scan

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.scan)

    def compare(self, shot: Shot, pose: Array, depth_scale: float = MILLIMETRES) -> Comparison:
        colour, rendered = self.renderer.render(pose, shot.camera)
        shared = (rendered > 0) & (shot.usable if shot.depth is None else shot.depth > 0)
        shared &= shared.mean() >= MIN_OVERLAP
        if shot.depth is None:
            agreement = correlation(shot.colour[shared], colour[shared])
            if self.is_cloud and shared.any():
                agreement = np.fmax(agreement, self._explained_by_points(shot, pose))
            return Comparison(shot, colour, rendered, shared, float(agreement))

        measured = shot.depth / depth_scale
        tolerance = tolerance_at(rendered[shared])
        agreeing = np.zeros_like(shared)
        if self.is_cloud:
            points = unproject(measured, shot.camera, pose)[shared]
            agreeing[shared] = self._lie_on_cloud(points, CLOUD_TOLERANCE * tolerance)
        else:
            agreeing[shared] = np.abs(measured - rendered)[shared] < tolerance
        agreement = float(agreeing[shared].mean()) if shared.any() else np.nan
        return Comparison(shot, colour, rendered, shared, agreement, measured, agreeing)

    def _explained_by_points(self, shot: Shot, pose: Array) -> float:
        """The share of a photo's variance that the nearest point in each pixel explains. Or NaN."""
        landed, depth, row, column = project(self.scan.xyz, shot.camera, pose)
        near_to_far = np.argsort(depth)
        pixels, first = np.unique((row * shot.camera.width + column)[near_to_far], return_index=True)
        usable = shot.usable.ravel()[pixels]
        if usable.sum() < MIN_OVERLAP * shot.usable.size:
            return np.nan
        nearest = landed[near_to_far[first]]
        found = correlation(shot.colour.reshape(-1, 3)[pixels[usable]], self.scan.rgb[nearest[usable]])
        return found * abs(found)

    def _lie_on_cloud(self, points: Array, tolerance: Array) -> Array:
        """Whether each point is near the surface, which runs through the gaps between the cloud's samples."""
        farthest = np.hypot(tolerance.max(initial=0), self._widest_gap)
        distance, nearest = self._tree.query(points, distance_upper_bound=farthest)
        found = np.isfinite(distance)
        gap = np.zeros(len(points))
        gap[found] = self._gaps_at(nearest[found]).clip(max=self._widest_gap)
        return distance < np.hypot(tolerance, gap)

    def _gaps_at(self, samples: Array | list[int]) -> Array:
        """Metres: the radius of the disc of surface that each stands for. Its neighbours fill as many such discs."""
        distance, _ = self._tree.query(self.scan.xyz[samples], [GAP_NEIGHBOURS + 1])
        return np.nan_to_num(distance[:, 0], posinf=0) / np.sqrt(GAP_NEIGHBOURS)

    @cached_property
    def _widest_gap(self) -> float:
        return MAX_GAP * float(np.median(self._gaps_at(evenly_spread(len(self.scan.xyz), GAP_SAMPLES))))

    @cached_property
    def _tree(self) -> Any:
        return tree_of(self.scan.xyz)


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
    if compared.agreeing is not None:
        tint = np.where(compared.shared[..., None], np.where(compared.agreeing[..., None], GREEN, RED), GREY)
    blend = (compared.shot.colour // 2 + tint // 2).astype(np.uint8)
    tiles = [compared.shot.colour, compared.colour, blend]
    column = Image.fromarray(np.concatenate(tiles)).resize((TILE[0], len(tiles) * TILE[1]))
    score = "no overlap" if np.isnan(compared.agreement) else f"{compared.agreement:.0%}"
    caption = f"{compared.shot.name}: {score}"
    ImageDraw.Draw(column).text((4, 2), caption, "white", font_size=14, stroke_width=2, stroke_fill="black")
    return np.asarray(column)
