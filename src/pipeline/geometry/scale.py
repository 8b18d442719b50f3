"""Whether a scan has the size of a real place, judged from its storeys and the heights of its furniture."""

import numpy as np

from pipeline.geometry.layout import FURNITURE, WORKTOPS, Layout
from pipeline.records import Array

# In metres.
TALLEST = 15.0  # one storey, indoors
TALLEST_HOUSE = 45.0
LONGEST = 400.0
ROOM_HEIGHTS = 1.3, 4.3  # of an ordinary room, scanned to its ceiling or only in part
HALL_HEIGHT = 5.5
EMPTY_HALL_HEIGHT = 6.5
STAIRWELL_WIDTH = 4.0
MINIATURE_HEIGHT = 1.0
MINIATURE_LENGTH = 2.6
MINIATURE_CORNER = 1.9  # a longer scan with only two low walls may be a real room's corner
HIGH_TOPS = 1.3, 4.8  # where upper floors lie; or seats and counters, if the unit is smaller than a metre
TABLE_AREA = 1.0  # square metres

# In heights of the scan.
ROOM_BREADTH = 1.1  # at least; a cube is more likely an object
HALL_LENGTH = 3.0  # at least
FURNITURE_REACH = 0.6  # above which there are only walls and lamps
TOP_HEIGHTS = np.linspace(0.1, FURNITURE_REACH, 26)  # between which tops are looked for

# In shares of the surface.
LEAST_FLOOR = 0.01
LEAST_TOPS = 0.012
LEAST_FURNITURE = 0.02
LEAST_CEILING = 0.08
TABLE_FLOOR = 0.3  # a tabletop is mostly its table, and a room is mostly not its floor
MOSTLY_LEVEL = 0.5

# In shares of the floor plan, or of one of its sides.
WHOLE_SLAB = 0.6  # covered by an upper floor
PARTIAL_SLAB = 0.3
WALL_LENGTH = 0.6
WALL_DEPTH = 0.15  # from the edge

# In shares of the level surface above the floor, that which lies at the heights of furniture.
FURNISHED_STOREY = 0.07
FURNISHED_HALL = 0.2

WALL_STEPS = 12  # along a side
WALL_FACING = 0.85  # a cosine


def size_fault(layout: Layout, is_stated: bool) -> str | None:
    """Why a scan cannot be in metres, or None. A unit that the file states is doubted only on firm evidence."""
    if layout.sides.max() > LONGEST:
        return "it is too long to be indoors"
    if layout.span <= ROOM_HEIGHTS[1]:
        return "it has the walls of a room at the size of a model" if _is_miniature(layout) else None
    if _has_storeys(layout):
        return None
    if layout.span > TALLEST:
        return "it is too high for a room and has no storeys"
    return _hall_fault(layout, is_stated) if layout.sides.min() > STAIRWELL_WIDTH else None


def is_furnished_room(layout: Layout) -> bool:
    """Whether the floor, the walls and the tables all lie where they should in metres."""
    height = layout.next_floor[0] if _has_storeys(layout) else layout.span
    has_room_size = ROOM_HEIGHTS[0] < height < ROOM_HEIGHTS[1] and layout.sides.max() < LONGEST
    return has_room_size and _walls(layout) > 0 and WORKTOPS[0] < _main_top(layout, height) < WORKTOPS[1]


def _hall_fault(layout: Layout, is_stated: bool) -> str | None:
    """One storey that is higher than a room is a hall in metres, or a room in a smaller unit."""
    if layout.span > HALL_HEIGHT and layout.level.sum() > MOSTLY_LEVEL and not _walls(layout):
        return "it is as high as a hall and has no walls"
    is_cramped = layout.span > EMPTY_HALL_HEIGHT and layout.sides.max() < HALL_LENGTH * layout.span
    furniture = _furniture(layout)
    if furniture.sum() < LEAST_FURNITURE:
        is_central = (np.abs(layout.plan / layout.sides - 0.5) < 0.5 - WALL_DEPTH).all(1)
        is_bare = furniture[is_central].sum() * layout.surfels.area < TABLE_AREA
        is_doubtful = is_cramped and is_bare and not is_stated
        return "it is too high for a room and too short for a hall" if is_doubtful else None
    if _median(layout.height, furniture) < HIGH_TOPS[0] or (_low_tops(layout) > FURNISHED_HALL and not is_cramped):
        return None
    return "its furniture is too high" if layout.span > HALL_HEIGHT or _main_top(layout) > HIGH_TOPS[0] else None


def _has_storeys(layout: Layout) -> bool:
    if layout.span > TALLEST_HOUSE:
        return False
    cover = layout.next_floor[1]
    return cover > WHOLE_SLAB or (cover > PARTIAL_SLAB and _low_tops(layout) > FURNISHED_STOREY)


def _low_tops(layout: Layout) -> float:
    low = layout.tops(*FURNITURE)
    return low / max(low + layout.tops(*HIGH_TOPS), 1e-9)


def _furniture(layout: Layout) -> Array:
    """(n,) the shares of the surfels that stand clear of the walls. A hall's normals are too coarse to show them."""
    reach = FURNITURE_REACH * layout.span
    is_wall = layout.covered_by(layout.within(reach, (reach + layout.span) / 2))[layout.cell]
    return layout.share * (layout.within(2 * layout.skin, reach) & ~is_wall)


def _main_top(layout: Layout, height: float | None = None) -> float:
    """The height of the largest level surface of the furniture, or 0 if there is none or no floor to measure from."""
    height = height or layout.span
    edges = TOP_HEIGHTS * height
    amounts = np.array([layout.tops(low, high) for low, high in zip(edges[:-2], edges[2:], strict=True)])
    storey = layout.share[layout.height < height].sum()
    if layout.floor < LEAST_FLOOR * storey or amounts.max() < LEAST_TOPS * storey:
        return 0.0
    best = amounts.argmax()
    return _median(layout.height, layout.level * layout.within(edges[best], edges[best + 2]))


def _is_miniature(layout: Layout) -> bool:
    if not LEAST_FLOOR < layout.floor < TABLE_FLOOR or layout.sides.min() < ROOM_BREADTH * layout.span:
        return False
    if layout.sides.max() > MINIATURE_LENGTH or layout.span > MINIATURE_HEIGHT:
        return False
    walls = _walls(layout)
    is_closed = walls >= 3 and layout.ceiling > LEAST_CEILING
    fewest_walls = 2 if layout.sides.max() < MINIATURE_CORNER else 3
    return is_closed or (walls >= fewest_walls and _furniture(layout).sum() > LEAST_FURNITURE)


def _walls(layout: Layout) -> int:
    """How many of the floor plan's four sides have a wall along them."""
    place = layout.plan / layout.sides
    is_high = layout.height > layout.span / 2
    count = 0
    for across, along in (0, 1), (1, 0):
        for edge in 0, 1:
            is_wall = is_high & (np.abs(layout.facing[:, across]) > WALL_FACING)
            is_wall &= np.abs(place[:, across] - edge) < WALL_DEPTH
            steps = np.histogram(place[is_wall, along], WALL_STEPS, (0, 1))[0]
            count += int((steps > 0).mean() > WALL_LENGTH)
    return count


def _median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf")) if weights.any() else 0.0
