"""Which way is up in a scan, judged from its shape.

Floors, tables and walls are level or plumb, so a few directions stand out among the normals. Of those, up is the one
with a floor under everything else, surfaces to sit and work at above that floor, and more near the floor than the top.
"""

import numpy as np

from pipeline.geometry.surfels import Surfels
from pipeline.records import Array

DIRECTIONS = 4
ALONG, ACROSS = np.cos(np.radians(12)), np.sin(np.radians(12))
SNAP = np.cos(np.radians(2))  # a scan this close to one of its axes is taken to be aligned with it
TOPS = 0.66, 1.0  # metres above the floor: tables, desks and counters
EXACT = {(0, 0, 1): 1.0, (0, 1, 0): 0.85, (0, -1, 0): 0.6, (0, 0, -1): 0.6}
ROUGH = 0.15
IN_CAMERA_FRAME = 0.7
CAMERA_WEIGHT = 3.0


def find_up(surfels: Surfels, camera_up: Array | None = None) -> Array:
    """A unit vector. `surfels` is in metres; `camera_up` is the mean of the cameras' own up vectors, if any."""
    directions = _main_directions(surfels)
    candidates = [(up, True) for up in (*directions, *-directions)]
    for axis in np.array([(0, 0, 1), (0, -1, 0)]):  # a lone wall has no normal that points up
        along = axis - (axis @ directions[0]) * directions[0]
        candidates += [(each / np.linalg.norm(each), False) for each in (axis, along) if each @ each > 0.5]
    nearest, farthest = np.quantile(surfels.xyz[:, 2], (0.01, 0.99))
    in_front = 0.3 < nearest < farthest < 5 and surfels.extents()[2] < 3.2  # a single shot, or a fragment
    cameras = np.array([0, -IN_CAMERA_FRAME * in_front, 0]) if camera_up is None else CAMERA_WEIGHT * camera_up
    up = max(candidates, key=lambda each: _uprightness(surfels, each[0]) + _head_start(*each) + each[0] @ cameras)[0]
    up = next((np.sign(up @ direction) * direction for direction in directions if abs(up @ direction) > ALONG), up)
    return up.round() if np.abs(up).max() > SNAP else up


def turn_upright(surfels: Surfels, up: Array) -> Array:
    """(3, 3) whose columns are the upright frame's axes. A tilted scan's x follows its walls."""
    if np.abs(up).max() == 1:
        x = np.array([0.0, 0.0, -up[0]]) if up[0] else np.array([1.0, 0.0, 0.0])
    else:
        x = np.cross(up, np.eye(3)[np.abs(up).argmin()])
        plane = np.stack([x, np.cross(up, x)], 1) / np.linalg.norm(x)
        turn = np.angle(surfels.share @ (surfels.normal @ plane @ (1, 1j)) ** 4) / 4 + np.arange(4) * np.pi / 2
        choices = plane @ np.stack([np.cos(turn), np.sin(turn)])
        x = choices[:, (surfels.share @ ((surfels.xyz - surfels.share @ surfels.xyz) @ choices) ** 3).argmax()]
    return np.stack([x, np.cross(up, x), up], 1)


def _main_directions(surfels: Surfels) -> Array:
    """The commonest normals, and the direction along the first two, as a scan may lack its floor."""
    seeds, left, found = surfels.normal[:: len(surfels.normal) // 400 + 1], surfels.share, []
    near = np.abs(seeds.astype(np.float32) @ surfels.normal.T.astype(np.float32)) > ALONG
    for _ in range(DIRECTIONS):
        direction = seeds[(near @ left).argmax()]
        for _ in range(4):
            cosine = surfels.normal @ direction
            direction = (surfels.share * np.sign(cosine) * (np.abs(cosine) > ALONG)) @ surfels.normal
            direction /= np.linalg.norm(direction)
        found.append(direction)
        left = left * (np.abs(surfels.normal @ direction) < np.cos(np.radians(30)))
    third = np.cross(*found[:2])
    return np.array([*found, third / np.linalg.norm(third)] if np.linalg.norm(third) > 0.5 else found)


def _uprightness(surfels: Surfels, up: Array) -> float:
    """Cues are capped, so that one large wall cannot pass for a floor by its size alone."""
    height, slope, share = surfels.xyz @ up, np.abs(surfels.normal @ up), surfels.share
    *lowest, top = np.quantile(height, (0.005, 0.02, 0.04, 0.07, 0.99), weights=share, method="inverted_cdf")
    level, skin = share * (slope > ALONG), min(0.08, (top - lowest[0]) / 8)
    floor, bottom = max((level[np.abs(height - each) <= skin].sum(), each) for each in lowest)
    height, span = height - bottom, max(top - bottom, 1e-3)
    squared = level.sum() + share[slope < ACROSS].sum()
    tops = level[(height > TOPS[0]) & (height < min(TOPS[1], span - skin))].sum()
    clutter = share * (slope > ACROSS) * (height > skin) * (height < span - skin)
    lowness = (0.5 - height / span) @ clutter / max(clutter.sum(), 1e-9)
    tallness = np.log(max(span, 1.0)) + max(0.0, np.log(span / 4))
    floor *= min(1.0, share[height > 0.05].sum() / 0.05)  # a bare plane could as well be a wall
    return float(2 * squared + 4 * min(floor, 0.1) + floor / 2 + 8 * min(tops, 0.08) + lowness - 0.5 * tallness)


def _head_start(up: Array, is_main: bool) -> float:
    """Files are mostly z-up or y-up. A plane square to an axis is seldom so by chance."""
    cosine = {axis: up @ axis for axis in EXACT}
    exact = sum(bonus for axis, bonus in EXACT.items() if is_main and cosine[axis] > SNAP)
    return exact + ROUGH * max(0, up[2], abs(up[1])) ** 2
