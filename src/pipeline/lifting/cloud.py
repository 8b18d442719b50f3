"""Comparing frames with the points of a cloud, and not with its rendering.

Splats swell outlines and close openings, and so hide what lies behind them. In a deep or cluttered room, that is most
of the picture.
"""

from functools import cached_property
from typing import Any

import numpy as np

from pipeline.geometry.neighbours import tree_of
from pipeline.geometry.poses import project
from pipeline.geometry.sampling import evenly_spread
from pipeline.records import Array
from pipeline.records.views import Camera

GAP_NEIGHBOURS = 4
MAX_GAP = 4  # times the median gap, so that a stray point vouches for nothing
GAP_SAMPLES = 1000  # points that the median is taken over


class Cloud:
    def __init__(self, xyz: Array, rgb: Array) -> None:
        self.xyz = xyz
        self.rgb = rgb

    def passes_through(self, places: Array, tolerance: Array) -> Array:
        """Whether the surface, which runs through the gaps between the points, is within `tolerance` of each place."""
        farthest = np.hypot(tolerance.max(initial=0), self._widest_gap)
        distance, nearest = self._tree.query(places, distance_upper_bound=farthest)
        found = np.isfinite(distance)
        gap = np.zeros(len(places))
        gap[found] = self._gaps_at(nearest[found]).clip(max=self._widest_gap)
        return distance < np.hypot(tolerance, gap)

    def nearest_colours(self, camera: Camera, pose: Array) -> tuple[Array, Array]:
        """An image of the nearest point in each pixel, and which pixels have a point."""
        landed, depth, row, column = project(self.xyz, camera, pose)
        near_to_far = np.argsort(depth)
        pixels, first = np.unique((row * camera.width + column)[near_to_far], return_index=True)
        owner = np.full((camera.height, camera.width), -1)
        owner.flat[pixels] = landed[near_to_far[first]]
        return self.rgb[owner], owner >= 0

    def _gaps_at(self, points: Array | list[int]) -> Array:
        """Metres: the radius of the disc of surface that each stands for. Its neighbours fill as many such discs."""
        distance, _ = self._tree.query(self.xyz[points], [GAP_NEIGHBOURS + 1])
        return np.nan_to_num(distance[:, 0], posinf=0) / np.sqrt(GAP_NEIGHBOURS)

    @cached_property
    def _widest_gap(self) -> float:
        return MAX_GAP * float(np.median(self._gaps_at(evenly_spread(len(self.xyz), GAP_SAMPLES))))

    @cached_property
    def _tree(self) -> Any:
        return tree_of(self.xyz)
