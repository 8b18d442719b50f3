"""The ground plane and the sky dome that a modelling program puts around a room.

A backdrop is one bare plane or sphere, or one of each, that is many times as wide as everything else together. A hall's
floor is none, since its walls and its furniture are as wide as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pipeline.geometry.boxes import about_z, least_footprint
from pipeline.geometry.graphs import connected
from pipeline.geometry.strays import find_strays
from pipeline.geometry.surface import face_normals
from pipeline.records import Array
from pipeline.records.scans import Scan

SMALLEST = 40.0  # metres across, so that a table under a cup is no backdrop
LOWEST_DOME = 15.0  # metres, so that a hall's eight corners are no sphere
DWARFING = 5.0  # a backdrop's width over that of all the rest
TOLERANCE = 1e-3  # of the scan's width
ROUGHNESS = 8  # times the median distance of a backdrop's vertices from its shape, within which they all lie
LEAST_SHARE = 0.2  # of the outermost vertices, which a backdrop must hold
SAMPLES = 1000
TRIALS = 200
OWN_FLOOR = 0.05  # of a room's footprint, which a floor of its own covers at least
FOOTPRINT_MARGIN = 0.05  # of each of its sides
FLOOR_REACH = 0.15  # of a room's height, within which that floor lies

Distances = Callable[[Array], Array]  # from points (n, 3) to a surface
Shape = Callable[[Array], Distances]  # fits one kind of surface to some points


@dataclass(frozen=True)
class Backdrop:
    vertices: Array  # (N,) bool: those to leave out
    xyz: Array  # (N, 3): the scan's, with the ground drawn in to the room where it is the room's only floor


def find_backdrop(scan: Scan, metres: float) -> Backdrop | None:
    """`metres` are in one unit of the scan."""
    width = _width(scan.xyz)
    if width * metres <= SMALLEST:
        return None
    rng = np.random.default_rng(0)
    is_rest = np.ones(len(scan.xyz), bool)
    ground = None
    unused: list[Shape] = [
        _sphere_through,
        _plane_through,
    ]  # a sky box's corners lie on a sphere, and a side on a plane
    while unused and (found := _outermost_surface(scan.xyz, is_rest, unused, metres, rng)):
        shape, is_on = found
        unused.remove(shape)
        ground = is_on if shape is _plane_through else ground
        is_rest &= ~is_on
        if not is_rest.any():
            return None
        rest = scan.part(is_rest)
        room = rest.xyz[~find_strays(rest)]
        if DWARFING * _width(room) < _width(scan.xyz[is_on]):
            return _around(scan, room, ~is_rest, ground)
    return None


def _width(xyz: Array) -> float:
    return max(float(np.ptp(values)) for values in xyz.T)


def _outermost_surface(
    xyz: Array, is_rest: Array, shapes: list[Shape], metres: float, rng: np.random.Generator
) -> tuple[Shape, Array] | None:
    """By RANSAC, the first of the shapes that many outer vertices lie on, and which of all vertices do."""
    rest = xyz[is_rest]
    reach = np.linalg.norm(rest - np.median(rest, 0), axis=1)
    outer = rest[reach >= reach.max() / DWARFING]
    outer = np.unique(outer[rng.choice(len(outer), min(len(outer), SAMPLES), replace=False)], axis=0).astype(np.float64)
    if len(outer) < 4:
        return None
    tolerance = TOLERANCE * _width(outer)
    for shape in shapes:
        tried = [shape(rng.choice(outer, 4, replace=False)) for _ in range(TRIALS)]
        inliers = max((outer[distances(outer) < tolerance] for distances in tried), key=len)
        if len(inliers) < max(4, LEAST_SHARE * len(outer)):
            continue
        principal = np.linalg.svd(inliers - inliers.mean(0), full_matrices=False)[2]
        thickness, narrow, wide = np.sort(np.ptp(inliers @ principal.T, axis=0))
        is_broad = DWARFING * narrow > wide  # a corridor's floor is not
        if is_broad and (shape is _plane_through or thickness * metres > LOWEST_DOME):
            distances = shape(inliers)
            roughness = np.clip(ROUGHNESS * np.median(distances(inliers)), tolerance / 100, tolerance)
            return shape, distances(xyz) < roughness
    return None


def _plane_through(points: Array) -> Distances:
    centre = points.mean(0)
    normal = np.linalg.svd(points - centre, full_matrices=False)[2][2]
    return lambda xyz: np.abs(xyz @ normal - centre @ normal)


def _sphere_through(points: Array) -> Distances:
    """|p|² = 2 p·c + r² - |c|² is linear in the centre c."""
    centred = points - points.mean(0)
    system = np.column_stack([2 * centred, np.ones(len(points))])
    centre = points.mean(0) + np.linalg.lstsq(system, np.square(centred).sum(1))[0][:3]
    radius = np.linalg.norm(points - centre, axis=1).mean()
    return lambda xyz: np.abs(np.linalg.norm(xyz - centre, axis=1) - radius)


def _around(scan: Scan, room: Array, is_on: Array, ground: Array | None) -> Backdrop:
    """The backdrop less the room's own floor and the feet of its walls, which may lie in the ground's plane."""
    if ground is None:
        return Backdrop(is_on, scan.xyz)
    ground_faces = scan.faces[ground[scan.faces].all(1)]
    axes = _ground_axes(scan.xyz, ground, ground_faces, room)
    local = scan.xyz @ axes
    low, high = (room @ axes).min(0), (room @ axes).max(0)
    is_outside = (np.abs(local - (low + high) / 2) > (0.5 + FOOTPRINT_MARGIN) * (high - low))[:, :2].any(1)

    piece = connected(ground_faces[:, [0, 1, 1, 2]].reshape(-1, 2), np.zeros(len(local), bool))
    is_backdrop = is_on & (~ground | np.isin(piece, piece[is_outside & ground]))
    is_backdrop[scan.faces[~is_on[scan.faces].all(1)]] = False
    own = replace(scan, xyz=local, faces=scan.faces[~is_backdrop[scan.faces].any(1)])
    if _has_floor(own, high - low, float(np.median(local[ground, 2]))):
        return Backdrop(is_backdrop, scan.xyz)

    corners = local[ground_faces]
    is_under = ((corners.min(1) < high) & (corners.max(1) > low))[:, :2].all(1)
    under = np.unique(ground_faces[is_under])
    is_backdrop[under] = False
    drawn_in = under[is_outside[under]]
    local[drawn_in, :2] = local[drawn_in, :2].clip(low[:2], high[:2])
    xyz = scan.xyz.copy()
    xyz[drawn_in] = local[drawn_in] @ axes.T
    return Backdrop(is_backdrop, xyz)


def _ground_axes(xyz: Array, ground: Array, faces: Array, room: Array) -> Array:
    """(3, 3): two axes in the ground, and its normal. They follow any faces, which then cut to a rectangle."""
    axes = np.linalg.eigh(np.cov(xyz[ground].T))[1][:, ::-1]
    if len(faces):
        edges = (xyz[faces[0]] - xyz[np.roll(faces[0], 1)]) @ axes
        x, y, _ = min(edges, key=np.linalg.norm)
        angle = np.arctan2(y, x)
    else:
        angle = least_footprint(room @ axes)
    return axes @ about_z(angle)


def _has_floor(room: Scan, size: Array, ground_height: float) -> bool:
    """`room` is in the ground's axes."""
    is_low = np.abs(room.xyz[room.faces[:, 0], 2] - ground_height) < FLOOR_REACH * size[2]
    level_area = np.abs(face_normals(room)[:, 2]) / 2
    return bool(level_area[is_low].sum() > OWN_FLOOR * size[0] * size[1])
