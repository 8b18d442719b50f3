"""How much a scan looks like a room or a tabletop when a given direction is taken as up.

Each cue is worth some points, and 5 points are about the most by which a partial scan misleads. Most cues count only
together with a floor and walls, so that a wall with shelves does not pass for a floor with tables.
"""

import numpy as np

from pipeline.geometry.layout import FURNITURE, HEADROOM, STOREYS, WORKTOPS, Layout
from pipeline.records import Array

# Points for each cue. docs/units.md says how they were chosen.
FLOOR = 3.0
WORKTOP = 20.0
BLOCKED_HEADROOM = -7.0
LOW_CLUTTER = 11.0
TURNED_THINGS = 30.0
BREADTH = 3.5
TABLETOP = 5.0
STAIRS = 6.0  # a stairwell is as narrow and as tall as a room on its side
TALL_STOREY = -3.5
LOW_CEILING = -4.0

# Shares of the first storey's surface, at which a cue counts in full.
WHOLE_FLOOR = 0.05
WHOLE_WALLS = 0.12
WHOLE_TABLE = 0.3
WHOLE_OBJECTS = 0.02
WHOLE_STAIRS = 0.005
WHOLE_BEARING = 0.01  # so that a pitched roof, seen from its side, counts for little

# In metres.
TALL_STOREYS = 3.0, 4.5  # from usual to unlikely
LOWEST_WALLS = 1.3
LOWEST_OBJECT = 0.03  # a plane with nothing on it may as well be a wall
FIRST_FLIGHT = 0.25, 1.3
TABLE_LENGTH = 1.8
TABLETOP_HEIGHT = 0.6

BROAD = 1.0, 1.4  # a room's shorter side over its height
UPPER_FLOOR_COVER = 0.3  # of the floor plan
BEARING_STEP = 15  # degrees
STAIR_PITCH = 0.45, 0.95  # rise over run
STAIR_FIT = 0.8  # the share of the variance in height that a plane explains
TREAD = 0.6  # a normal's cosine with up, as neighbouring steps blur it


def uprightness(layout: Layout, is_flat: Array) -> float:
    """`layout` is in metres. `is_flat` marks the surfels that lie on no edge, whose normals can be trusted."""
    storey = max(layout.share[layout.height < STOREYS[0]].sum(), 1e-9)
    has_floor = _ramp(layout.floor / storey, 0, WHOLE_FLOOR)
    has_walls = _ramp(layout.plumb[layout.within(*HEADROOM)].sum() / storey, 0, WHOLE_WALLS)
    has_objects = _ramp(layout.share[layout.height > LOWEST_OBJECT].sum(), 0, WHOLE_OBJECTS)
    is_room = has_floor * has_walls

    sloped = layout.share - layout.level - layout.plumb
    clutter = sloped[layout.within(layout.skin, FURNITURE[1])].sum()
    upper_floor, cover = layout.next_floor
    height = upper_floor if cover > UPPER_FLOOR_COVER else layout.span
    breadth = _ramp(layout.sides.min() / height, *BROAD) if height > LOWEST_WALLS else 0.0
    is_small = layout.sides.max() < TABLE_LENGTH and layout.span < TABLETOP_HEIGHT
    is_table = is_small * _ramp(layout.floor, 0, WHOLE_TABLE)

    # Roots let the first piece of furniture say more than the tenth.
    return float(
        FLOOR * has_objects * np.sqrt(layout.floor / storey)
        + WORKTOP * is_room * np.sqrt(layout.tops(*WORKTOPS) / storey)
        + BLOCKED_HEADROOM * is_room * np.sqrt(layout.tops(*HEADROOM) / storey)
        + LOW_CLUTTER * np.sqrt(max(clutter, 0) / storey)
        + TURNED_THINGS * _turned_things(layout, is_flat)
        + BREADTH * has_floor * breadth
        + TABLETOP * has_objects * is_table
        + STAIRS * has_floor * _has_stairs(layout)
        + TALL_STOREY * _ramp(height, *TALL_STOREYS)
        + LOW_CEILING * has_objects * np.sqrt(layout.ceiling) * (layout.span < HEADROOM[1])
    )


def _turned_things(layout: Layout, is_flat: Array) -> float:
    """Chairs, doors and curtains stand plumb at any bearing, but few things lean about a level axis."""
    bearing = np.degrees(np.arctan2(layout.facing[:, 1], layout.facing[:, 0])) % 180
    is_oblique = np.abs(bearing % 90 - 45) < 45 - BEARING_STEP
    amounts = np.bincount((bearing // BEARING_STEP).astype(int), layout.plumb * is_flat * is_oblique)
    oblique_steps = 180 / BEARING_STEP - 4
    return float(np.sqrt(amounts.clip(0, WHOLE_BEARING) / oblique_steps).sum())


def _has_stairs(layout: Layout) -> bool:
    """Whether, in a scan that is higher than one room, what can be trodden on climbs steadily from the floor."""
    treads = layout.within(*FIRST_FLIGHT) & (layout.slope > TREAD)
    if layout.span < TALL_STOREYS[0] or layout.share[treads].sum() < WHOLE_STAIRS:
        return False
    height = layout.height[treads] - layout.height[treads].mean()
    plan = layout.plan[treads] - layout.plan[treads].mean(0)
    gradient = np.linalg.lstsq(plan, height)[0]
    is_steady = np.var(plan @ gradient) > STAIR_FIT * np.var(height)
    return bool(is_steady and STAIR_PITCH[0] < np.linalg.norm(gradient) < STAIR_PITCH[1])


def _ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, and 1 from `high`."""
    return float(np.clip((value - low) / (high - low), 0, 1))
