"""What a surface shows when a given direction is taken as up: its floor, walls, storeys and furniture."""

from functools import cached_property

import numpy as np

from pipeline.geometry.boxes import about_z
from pipeline.geometry.surfels import TRIMMED, Surfels
from pipeline.records import Array

# A normal's cosine with up.
LEVEL = np.cos(np.radians(16))  # at least
PLUMB = np.sin(np.radians(11))  # at most

# Heights in metres.
SKIN = 0.12  # the thickness of a floor or a ceiling, as scanned
FURNITURE = 0.35, 1.15  # from seats to counters
WORKTOPS = 0.67, 0.97  # tables, desks and counters
HEADROOM = 1.15, 2.0  # above most furniture and below any ceiling
STOREYS = 2.1, 4.6  # from one floor to the next
LOWEST_UPPER_STOREY = 1.2

FLOOR_QUANTILES = TRIMMED, 0.02, 0.04, 0.07  # reflections and sunken parts can lie under a floor
PLAN_CELLS = 24  # along a square of the surface's area


class Layout:
    """Lengths are in the surfels' unit, and amounts of surface are shares of the whole."""

    def __init__(self, surfels: Surfels, up: Array) -> None:
        self.surfels = surfels
        self.share = surfels.share
        self.slope = np.abs(surfels.normal @ up)  # 1 for a floor, 0 for a wall
        self.level = self.share * (self.slope > LEVEL)
        self.plumb = self.share * (self.slope < PLUMB)

        along = surfels.xyz @ up
        *lowest, top = np.quantile(along, (*FLOOR_QUANTILES, 1 - TRIMMED))
        self.skin = min(SKIN, (top - lowest[0]) / 8)
        floors = np.array([self.level[np.abs(along - each) <= self.skin].sum() for each in lowest])
        best = np.argmax(floors >= floors.max() / 2)  # the lowest that is not dwarfed by another
        self.floor = float(floors[best])
        self.height = along - lowest[best]
        self.span = max(top - lowest[best], 1e-9)
        self.ceiling = float(self.level[self.height > self.span - self.skin].sum())

        axes = wall_axes(surfels, up)
        self.facing = surfels.normal @ axes  # (n, 2)
        plan = surfels.xyz @ axes
        low, high = np.quantile(plan, (2 * TRIMMED, 1 - 2 * TRIMMED), axis=0)
        self.plan = plan - low  # (n, 2), from one corner
        self.sides = np.maximum(high - low, 1e-9)

    def within(self, low: float, high: float) -> Array:
        """Which surfels lie in a range of heights, the ceiling aside."""
        return (self.height > low) & (self.height < min(high, self.span - self.skin))

    def tops(self, low: float, high: float) -> float:
        """The level surface in a range of heights."""
        return float(self.level[self.within(low, high)].sum())

    @cached_property
    def cell(self) -> Array:
        """(n,) the cell of the floor plan that each surfel stands in, numbered from 0."""
        size = max(np.sqrt(self.surfels.area) / PLAN_CELLS, 1e-9)
        return np.unique(self.plan // size @ (1, 1j), return_inverse=True)[1]

    def covered_by(self, chosen: Array) -> Array:
        """For each cell of the floor plan, whether one of the chosen surfels stands in it."""
        return np.bincount(self.cell, chosen) > 0

    @cached_property
    def next_floor(self) -> tuple[float, float]:
        """The height of the widest level surface that could be an upper floor, and how much of the plan it covers."""
        heights = np.arange(STOREYS[0], min(STOREYS[1], self.span - LOWEST_UPPER_STOREY), SKIN)
        slabs = ((self.level > 0) & (np.abs(self.height - each) < 2 * SKIN) for each in heights)
        covers = [float(self.covered_by(slab).mean()) for slab in slabs]
        return (float(heights[np.argmax(covers)]), max(covers)) if covers else (self.span, 0.0)


def wall_axes(surfels: Surfels, up: Array) -> Array:
    """(3, 2): two level directions at a right angle, which most walls face."""
    first = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    plane = np.stack([first, np.cross(up, first)], 1) / np.linalg.norm(first)
    bearings = surfels.normal @ plane @ (1, 1j)
    angle = np.angle(surfels.share @ bearings**4) / 4  # the fourth power makes four walls one
    return plane @ about_z(angle)[:2, :2]
