"""Camera poses that between them see a scan of any shape, found by marching rays through a coarse grid.

Random pieces of surface each propose a camera that looks at them from open space. A scan does not say which side of a
wall is indoors, so a place counts by how much of the scan surrounds it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.geometry.boxes import about_z
from pipeline.geometry.compiled import compiled
from pipeline.geometry.layout import wall_axes
from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.poses import look_at, rays_of
from pipeline.geometry.sampling import bounds_of, dense_positions
from pipeline.geometry.surfels import Surfels
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Camera

CELL = 0.1  # metres, in a room; a smaller scan has smaller cells
CELLS_ALONG = 24  # at least
MAX_CELLS = 60_000_000  # past this or the next, the cells grow, and the cameras stand farther back
MAX_OCCUPIED = 60_000
DISTANCE = 22  # cells from a camera to its target
SHORTEST_DISTANCE = DISTANCE / 2.5
CLEARANCE = 4  # cells between a camera and what is behind it
REACH = 50  # cells to the farthest that a camera sees
MARGIN = 2  # cells around the scan
LOWEST_EYE = 10  # cells above the scan's lowest point; larger cells than CELL count as several
LOWEST_EYE_SHARE = 0.6  # of a low scan's height
OPEN_SPACE = 12  # cells; a surface nearer than this encloses a place less
OBJECT_SIZE = 0.8  # metres
GRAZE = 0.3  # a cosine
APPEAL = 0.1, 0.7  # the range of cosines over which a squarer view of a target is better
NORMAL_NEIGHBOURS = 16
TRIES = 16  # directions from each target
TRIES_FROM_BELOW = 2
TILTS = 5, 55  # degrees
GOLDEN_TURN = 0.382  # of a circle, which spreads any number of directions evenly
ENCLOSURE_RAYS = 96
INDOORS = 0.7  # a place is indoors with this share of the enclosure at this quantile
CELLS_PER_TARGET = 6
CELLS_PER_FIXED_TARGET = 8
FEWEST_TARGETS = 200
RAYS = 40  # across an image
REPEAT_WORTH = 0.4  # of a cell, each time it is seen again
ENOUGH = 0.06  # a view that adds under this share of the first one's worth is not taken


class _Space(NamedTuple):
    grid: Array  # numbers its occupied cells, and is -1 elsewhere
    cells: Array  # (C, 3) those cells
    normals: Array  # (C, 3)
    corner: Array  # metres
    size: float  # metres along a cell


def find_viewpoints(scan: Scan, surfels: Surfels, camera: Camera, most: int) -> list[Array]:
    """The search runs in axes of the scan's own, so that a turned scan gets the same views, turned."""
    turn = _own_axes(surfels)
    turned = replace(scan, xyz=scan.xyz @ turn.astype(np.float32))
    space = _occupy(turned, surfels.area, np.random.default_rng(0))
    pieces = surfels.thinned(max(FEWEST_TARGETS, int(surfels.area / space.size**2 / CELLS_PER_TARGET)))
    targets = (pieces.xyz @ turn - space.corner) / space.size
    poses = _best_cameras(
        space, _propose_cameras(space, targets, pieces.normal @ turn, np.random.default_rng(0)), camera, most
    )
    for pose in poses:
        pose[:3] = turn @ pose[:3]
    return poses


def find_fixed_viewpoints(scan: Scan, area: float, camera: Camera, most: int) -> list[Array]:
    """The same in the axes that the scan has, with random cells as targets. Models of format 1 learned from these."""
    rng = np.random.default_rng(0)
    space = _occupy(scan, area, rng)
    picks = rng.choice(len(space.cells), max(FEWEST_TARGETS, len(space.cells) // CELLS_PER_FIXED_TARGET))
    return _best_cameras(
        space, _propose_cameras(space, space.cells[picks] + 0.5, space.normals[picks], rng), camera, most
    )


def _best_cameras(space: _Space, poses: list[Array], camera: Camera, most: int) -> list[Array]:
    """From poses in cells to some of them in metres."""
    rays = rays_of(camera.resized(RAYS, round(RAYS * camera.height / camera.width))).reshape(-1, 3)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    sights = [_cells_faced(space.grid, space.normals, pose[:3, 3].copy(), rays @ pose[:3, :3].T) for pose in poses]
    chosen = [poses[index] for index in cover_greedily(sights, len(space.cells), most, REPEAT_WORTH, ENOUGH)]
    for pose in chosen:
        pose[:3, 3] = space.corner + pose[:3, 3] * space.size
    return chosen


def cover_greedily(sights: list[Array], count: int, most: int, repeat_worth: float, enough: float = 0.0) -> list[int]:
    """Each pick adds the most worth, of `count` things that lose some each time they are seen."""
    worth = np.ones(count)
    gains = np.array([len(each) for each in sights], float)
    least = enough * gains.max(initial=0)
    chosen: list[int] = []
    while len(chosen) < min(most, len(sights)) and gains[best := int(gains.argmax())] >= least:
        promised = gains[best]
        gains[best] = worth[sights[best]].sum()
        if gains[best] == promised:  # gains only fall, so the others need no recount
            chosen.append(best)
            worth[sights[best]] *= repeat_worth
            gains[best] = -1
    return chosen


def _own_axes(surfels: Surfels) -> Array:
    """(3, 3), as columns: z stays, and x runs along the walls, in the direction in which the scan trails off most."""
    along_walls = wall_axes(surfels, np.array([0.0, 0.0, 1.0]))
    directions = np.concatenate([along_walls, -along_walls], 1)
    skew = surfels.share @ ((surfels.xyz - surfels.share @ surfels.xyz) @ directions) ** 3
    x, y, _ = directions[:, skew.argmax()]
    return about_z(np.arctan2(y, x))


def _propose_cameras(space: _Space, targets: Array, normals: Array, rng: np.random.Generator) -> list[Array]:
    """Poses in cells. An object is seen from outside, however hollow it is."""
    grid, size = space.grid, space.size
    directions = _directions(len(targets), rng)
    appeal = np.abs(np.einsum("tdj,tj->td", directions, normals)).clip(*APPEAL)
    is_object = size * max(grid.shape) < OBJECT_SIZE
    lowest_eye = min(MARGIN + LOWEST_EYE * min(1, CELL / size), LOWEST_EYE_SHARE * grid.shape[2])
    sphere = _sphere(0 if is_object else ENCLOSURE_RAYS)
    eyes, enclosure = _stand_back(grid, targets, directions, appeal, lowest_eye, sphere)
    indoors = enclosure >= max(INDOORS * np.quantile(enclosure, INDOORS), 1e-9)
    return list(map(look_at, eyes[indoors], targets[indoors]))


def _occupy(scan: Scan, area: float, rng: np.random.Generator) -> _Space:
    low, high = bounds_of(scan.xyz)
    wanted = min(CELL, (high - low).max() / CELLS_ALONG)
    size = max(wanted, ((high - low).prod() / MAX_CELLS) ** (1 / 3), np.sqrt(area / MAX_OCCUPIED), 1e-6)
    corner = low - MARGIN * size
    grid = np.full(((high - low) / size).astype(int) + 1 + 2 * MARGIN, -1, np.int32)
    _mark(grid, dense_positions(scan, size / 3, rng), corner, size)
    cells = np.argwhere(grid == 0)
    grid[tuple(cells.T)] = np.arange(len(cells))
    return _Space(grid, cells, describe_neighbourhoods(cells, NORMAL_NEIGHBOURS)[0], corner, float(size))


def _directions(targets: int, rng: np.random.Generator) -> Array:
    """(targets, TRIES, 3) towards the camera: mostly from above, as people take photos, and a few from below."""
    turn = rng.uniform(0, 2 * np.pi, (targets, 1)) + np.arange(TRIES) * (2 * np.pi * GOLDEN_TURN)
    tilt = np.radians(rng.uniform(*TILTS, turn.shape)) * np.where(np.arange(TRIES) < TRIES_FROM_BELOW, -1, 1)
    return np.stack([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)], 2)


def _sphere(count: int) -> Array:
    """(count, 3) directions on a Fibonacci spiral."""
    z = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], 1)


@compiled
def _mark(grid: Array, xyz: Array, corner: Array, size: float) -> None:
    for point in range(len(xyz)):
        x = (xyz[point, 0] - corner[0]) / size
        y = (xyz[point, 1] - corner[1]) / size
        z = (xyz[point, 2] - corner[2]) / size
        if 0 <= x < grid.shape[0] and 0 <= y < grid.shape[1] and 0 <= z < grid.shape[2]:
            grid[int(x), int(y), int(z)] = 0


@compiled
def _march(grid: Array, start: Array, ray: Array, first: float, last: float) -> tuple[int, float]:
    """The first occupied cell along a ray, or -1, and how far it is."""
    far = first
    while far < last:
        x, y, z = start[0] + far * ray[0], start[1] + far * ray[1], start[2] + far * ray[2]
        if (
            0 <= x < grid.shape[0]
            and 0 <= y < grid.shape[1]
            and 0 <= z < grid.shape[2]
            and grid[int(x), int(y), int(z)] >= 0
        ):
            return grid[int(x), int(y), int(z)], far
        far += 0.5
    return -1, last


@compiled
def _stand_back(
    grid: Array, targets: Array, directions: Array, appeal: Array, lowest_eye: float, sphere: Array
) -> tuple[Array, Array]:
    """Each target's best place for a camera, and in how many directions the scan lies from there, not too near."""
    eyes = targets.copy()
    enclosure = np.zeros(len(targets))
    for target in range(len(targets)):
        best = 0.0
        for index, ray in enumerate(directions[target]):
            distance = min(DISTANCE, _march(grid, targets[target], ray, 2.0, DISTANCE + CLEARANCE)[1] - CLEARANCE)
            eye = targets[target] + distance * ray
            if distance < SHORTEST_DISTANCE or eye[2] < lowest_eye:
                continue
            around = 1.0
            for outward in sphere:
                cell, far = _march(grid, eye, outward, 0.0, REACH)
                around += (cell >= 0) * min(1.0, far / OPEN_SPACE)
            score = around * distance * appeal[target, index]
            if score > best:
                best = score
                eyes[target] = eye
                enclosure[target] = around
    return eyes, enclosure


@compiled
def _cells_faced(grid: Array, normals: Array, eye: Array, rays: Array) -> Array:
    """The cells that the rays hit, and not at a graze."""
    cells = np.full(len(rays), -1, np.int32)
    for index, ray in enumerate(rays):
        cell = _march(grid, eye, ray, 0.0, REACH)[0]
        if abs(normals[cell, 0] * ray[0] + normals[cell, 1] * ray[1] + normals[cell, 2] * ray[2]) > GRAZE:
            cells[index] = cell
    return np.unique(cells[cells >= 0])
