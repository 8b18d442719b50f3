"""Which way is up in a scan.

Floors, tables and walls are level or plumb, so a few directions stand out among the normals. Each is scored by how
upright the scan looks along it, plus a head start for the axes that files use. The file's own axis has so long a head
start that only a whole room on its side or on its head overturns it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.geometry.layout import Layout, wall_axes
from pipeline.geometry.neighbours import tree_of
from pipeline.geometry.surfels import Surfels
from pipeline.geometry.uprightness import uprightness
from pipeline.records import Array

Y_UP = np.array([0.0, 1.0, 0.0])
Z_UP = np.array([0.0, 0.0, 1.0])

# Head starts, in the points of `uprightness`.
AS_STORED = 7.5  # for the file's own axis, if the scan is square to it
UPSIDE_DOWN = 4.0  # for the opposite of that
OTHER_CONVENTION = 2.5  # for y in place of z, or z in place of y, if the scan is exactly square to it
ONLY_SQUARE_AXIS = 2.5  # more for that axis and its opposite, if no plane is level as the scan stands
LEAST_TURN = 1.5  # for a direction near the file's own axis
CAMERA_FRAME = 3.5  # for -y, in a scan that lies where a depth camera at the origin would see it
ASKEW = -10.0  # for the whole surface being neither level nor plumb
CLEAR_LEAD = 0.75  # over every other direction, without which the evidence conflicts

# Cosines.
EXACT = np.cos(np.radians(2))
NEARLY = np.cos(np.radians(4))
ROUGHLY = np.cos(np.radians(6))
ALONG = np.cos(np.radians(12))
DISTINCT = np.cos(np.radians(30))
ALONG_WALL = np.cos(np.radians(70))
FLAT = 0.95  # between a surfel's normal and its neighbours', on average

JUDGED = 6000  # surfels
FLAT_NEIGHBOURS = 8
DIRECTIONS = 4
SEEDS = 400
SQUARE_SHORTFALL = 0.15  # of the surface: how much less may be level or plumb than along the largest plane
LEVELLING_GAIN = 1.45  # times as much surface must become exactly level or plumb, for a slight tilt to be mended
DEPTH_RANGE = 0.3, 5.0  # metres
FRAGMENT_LENGTH = 3.2  # metres


@dataclass(frozen=True)
class Verdict:
    up: Array  # a unit vector
    rival: Array | None = None  # a direction that fits nearly as well, where `up` is not the file's own axis


def find_up(
    surfels: Surfels,
    stored: Array,
    scales: Sequence[float] = (1.0,),
    cameras: Callable[[Array], float] | None = None,
) -> Verdict:
    """`stored` is the axis that the file should have as up, and `scales` are the metres that its unit may hold.

    `cameras` gives a direction's points from the recorded frames.
    """
    surfels = surfels.thinned(JUDGED)
    directions = _main_directions(surfels)
    least_square = _squareness(surfels, directions[0]) - SQUARE_SHORTFALL
    in_view = _lies_before_a_camera(surfels.scaled(scales[0]))
    faces_the_camera = in_view and DISTINCT < abs(directions[0][2]) < EXACT  # a wall, held roughly square to it
    is_square = _squareness(surfels, stored) > least_square and not faces_the_camera
    is_flat = _is_flat(surfels)

    def points(up: Array) -> float:
        looks = max(uprightness(Layout(surfels.scaled(scale), up), is_flat) for scale in scales)
        askew = ASKEW * max(0.0, least_square - _squareness(surfels, up))
        from_cameras = cameras(up) if cameras else CAMERA_FRAME * (in_view and not is_square) * (-up @ Y_UP)
        return looks + askew + from_cameras + _head_start(up, stored, directions, is_square)

    # A lone wall has no normal that points up, so the file's axis and a camera's are tried too.
    candidates = [*directions, *-directions, stored]
    if (in_view or cameras) and abs(directions[0] @ Y_UP) < ALONG_WALL:
        candidates.append(-Y_UP)
    ranked = sorted(((points(each), index) for index, each in enumerate(candidates)), reverse=True)
    most, best = ranked[0][0], candidates[ranked[0][1]]
    up = _settled(surfels, best, directions, stored)
    rivals = [candidates[index] for got, index in ranked if got > most - CLEAR_LEAD]
    rival = next((each for each in rivals if each @ up < DISTINCT), None)
    return Verdict(up, None if up @ stored > DISTINCT else rival)


def turn_upright(surfels: Surfels, up: Array) -> Array:
    """(3, 3) whose columns are the upright frame's axes. A tilted scan's x follows its walls."""
    if np.abs(up).max() == 1:
        x = np.array([0.0, 0.0, -up[0]]) if up[0] else np.array([1.0, 0.0, 0.0])
    else:
        axes = wall_axes(surfels, up)
        choices = np.hstack([axes, -axes])
        centred = surfels.xyz - surfels.share @ surfels.xyz
        skewness = surfels.share @ (centred @ choices) ** 3  # picks the same wall however the scan was turned
        x = choices[:, skewness.argmax()]
    return np.stack([x, np.cross(up, x), up], 1)


def _head_start(up: Array, stored: Array, directions: Array, is_square: bool) -> float:
    """Files are mostly z-up or y-up, and a plane is seldom square to an axis by chance."""
    cosine = float(up @ stored)
    if is_square and abs(cosine) > ALONG:
        return AS_STORED if cosine > 0 else UPSIDE_DOWN
    other = float(up @ (Y_UP if stored[2] else Z_UP))
    points = LEAST_TURN * max(0.0, cosine) + OTHER_CONVENTION * (other > NEARLY)
    has_level_plane = is_square and np.abs(directions @ stored).max() > ROUGHLY
    is_square_to_other = abs(other) > EXACT and np.abs(directions @ up).max() > EXACT
    return points + (ONLY_SQUARE_AXIS if is_square_to_other and not has_level_plane else 0.0)


def _settled(surfels: Surfels, up: Array, directions: Array, stored: Array) -> Array:
    """`up` as the normals give it, or as an axis of the file where that serves as well."""
    nearest = directions[np.abs(directions @ up).argmax()]
    if abs(nearest @ up) > ALONG:
        up = np.sign(nearest @ up) * nearest
    if up @ stored > ALONG:
        is_better = _squareness(surfels, up, NEARLY) > LEVELLING_GAIN * _squareness(surfels, stored, NEARLY)
        if up @ stored > NEARLY or not is_better:
            return stored
    return up.round() + 0 if np.abs(up).max() > EXACT else up


def _main_directions(surfels: Surfels) -> Array:
    """The commonest normals, and the direction along the first two, as a scan may lack its floor."""
    normals = surfels.normal
    seeds = normals[:: len(normals) // SEEDS + 1]
    is_near = np.abs(seeds.astype(np.float32) @ normals.T.astype(np.float32)) > ALONG
    unexplained = surfels.share
    found = []
    for _ in range(DIRECTIONS):
        direction = _mean_normal(surfels, seeds[(is_near @ unexplained).argmax()])
        found.append(direction)
        unexplained = unexplained * (np.abs(normals @ direction) < DISTINCT)
    across = np.cross(found[0], found[1])
    if (length := np.linalg.norm(across)) > 0.5:
        found.append(across / length)
    return np.array(found)


def _mean_normal(surfels: Surfels, direction: Array) -> Array:
    """A few steps of mean shift among the normals, whatever their signs."""
    for _ in range(4):
        cosine = surfels.normal @ direction
        direction = (surfels.share * np.sign(cosine) * (np.abs(cosine) > ALONG)) @ surfels.normal
        direction /= np.linalg.norm(direction)
    return direction


def _squareness(surfels: Surfels, up: Array, cosine: float = ALONG) -> float:
    """The share of the surface that is level or plumb, to within an angle of this cosine."""
    slope = np.abs(surfels.normal @ up)
    return float(surfels.share @ ((slope > cosine) | (slope < np.sqrt(1 - cosine**2))))


def _is_flat(surfels: Surfels) -> Array:
    count = min(FLAT_NEIGHBOURS + 1, len(surfels.xyz))
    near = tree_of(surfels.xyz).query(surfels.xyz, range(1, count + 1))[1]
    return np.abs(np.einsum("nkd,nd->nk", surfels.normal[near], surfels.normal)).mean(1) > FLAT


def _lies_before_a_camera(surfels: Surfels) -> bool:
    """As one depth image or a fragment does, in the frame of its first camera."""
    nearest, farthest = np.quantile(surfels.xyz[:, 2], (0.01, 0.99))
    return bool(DEPTH_RANGE[0] < nearest and farthest < DEPTH_RANGE[1] and surfels.extents()[2] < FRAGMENT_LENGTH)
