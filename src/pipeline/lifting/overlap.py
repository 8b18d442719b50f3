"""How well frames agree with each other, where no scan can judge them.

Each frame's points are projected into every other frame. One that lands behind the surface there is hidden, which
says nothing. One that lands in front of it has been seen through, which contradicts the poses or the depth.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.geometry.poses import project, unproject
from pipeline.lifting.comparison import MIN_OVERLAP, correlation, tolerance_at
from pipeline.records import Array
from pipeline.records.views import Camera

MAX_TOLERANCE = 0.08  # of the depth; without it, frames whose depth is far too small would all agree
MIN_UNHIDDEN = 0.05  # of the points that land in another frame; with fewer, they say nothing


@dataclass(frozen=True)
class PosedImage:
    pose: Array
    camera: Camera  # a pinhole
    depth: Array  # (height, width) metres, 0 for no reading
    colour: Array  # (height, width, 3)

    @property
    def points(self) -> Array:
        return unproject(self.depth, self.camera, self.pose)[self.depth > 0]

    @property
    def point_colours(self) -> Array:
        return self.colour[self.depth > 0]


@dataclass(frozen=True)
class _Landings:
    """The points of other frames that land on one frame's readings."""

    agree: Array  # (n,) bool
    seen_through: Array  # (n,) bool
    colours: Array  # (n, 2, 3): of the point, and of the pixel


def depth_agreement(images: Sequence[PosedImage]) -> float:
    """The share of points that agree, or NaN if the frames hardly overlap.

    Where two frames differ, one sees through the other's point and has its own hidden, so each such point counts twice.
    """
    landings = list(_landings(images))
    agree = sum(each.agree.sum() for each in landings)
    seen_through = sum(each.seen_through.sum() for each in landings)
    landed = sum(len(each.agree) for each in landings)
    if agree + seen_through < max(MIN_UNHIDDEN * landed, MIN_OVERLAP * images[0].depth.size):
        return np.nan
    return float(agree / (agree + 2 * seen_through))


def colour_agreement(images: Sequence[PosedImage]) -> list[float]:
    """For each frame, how its colours correlate with the others' where they show the same point. Or NaN."""
    return [
        correlation(*each.colours[each.agree].swapaxes(0, 1))
        if each.agree.sum() >= MIN_OVERLAP * image.depth.size
        else np.nan
        for image, each in zip(images, _landings(images), strict=True)
    ]


def _landings(images: Sequence[PosedImage]) -> Iterator[_Landings]:
    points = np.concatenate([image.points for image in images])
    colours = np.concatenate([image.point_colours for image in images])
    source = np.repeat(np.arange(len(images)), [np.count_nonzero(image.depth > 0) for image in images])
    for index, image in enumerate(images):
        landed, z, row, column = project(points, image.camera, image.pose)
        measured = image.depth[row, column]
        kept = (measured > 0) & (source[landed] != index)
        in_front = (measured - z)[kept]
        tolerance = np.minimum(tolerance_at(measured), MAX_TOLERANCE * measured)[kept]
        pairs = np.stack([colours[landed[kept]], image.colour[row[kept], column[kept]]], 1)
        yield _Landings(np.abs(in_front) < tolerance, in_front >= tolerance, pairs)
