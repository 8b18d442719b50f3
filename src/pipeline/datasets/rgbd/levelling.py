"""Which way is up in one depth image. Directions are unit vectors in the camera's frame: x right, y down, z ahead.

Floors and tables are level, and walls are plumb. That leaves a choice among a room's three axes, or no answer at all
before a bare wall, so the way in which cameras are usually held decides the rest.
"""

import numpy as np

from pipeline.geometry.poses import rays_of
from pipeline.records import Array
from pipeline.records.views import Camera

TILES_ACROSS = 32  # a plane is fitted to each tile of the image
SMALLEST_TILE = 3  # pixels along a side
LEAST_FILLED = 0.4  # of a tile's pixels must have a depth
ROUGHNESS = 0.01  # of the depth: a tile that lies this far off its plane counts half

# In degrees. A pitch is positive downwards.
PITCHES = np.arange(-45, 76, 3)
ROLLS = np.arange(-42, 43, 3)
USUAL_PITCH = 20
PITCH_SPREAD = 30
ROLL_SPREAD = 10
SEARCH_TOLERANCE = 6  # of a normal from level or plumb
REFINING_TOLERANCES = 6, 5, 4, 3, 3, 3

# In shares of the surface.
UNUSUAL_COST = 0.01  # of a pitch or a roll that is one spread from the usual
STEADYING = 0.002  # holds a direction in place where no surface does
LEAST_LEVEL = 0.05  # for a frame to show a floor or a table

CAMERA_UP = np.array([0.0, -1.0, 0.0])
CAMERA_BACK = np.array([0.0, 0.0, -1.0])
ROUGHLY = np.cos(np.radians(45))
CLOSELY = np.cos(np.radians(15))


def find_up(depth: Array, camera: Camera) -> Array:
    """`depth` is in any unit, with 0 for no reading. There is always an answer."""
    return _likeliest_up(*_tile_normals(depth, camera))


def contradicting_up(depth: Array, camera: Camera, claimed: Array) -> Array | None:
    """None if `claimed` may well be up, and otherwise the direction that the frame shows to be."""
    if claimed @ CAMERA_UP > ROUGHLY:
        return None
    normals, share = _tile_normals(depth, camera)
    up = _likeliest_up(normals, share)
    # A table seen from straight above looks like a wall, so only a level surface can tell against that.
    may_look_down = claimed @ CAMERA_BACK > ROUGHLY and share @ (normals @ up > CLOSELY) < LEAST_LEVEL
    return None if may_look_down or claimed @ up > CLOSELY else up


def _tile_normals(depth: Array, camera: Camera) -> tuple[Array, Array]:
    """(T, 3) normals that face the camera, and (T,) the share of the surface that is flat in each.

    On a plane, inverse depth is linear in the pixel's ray. Fitting that is not biased by noise along the rays.
    """
    side = max(SMALLEST_TILE, camera.width // TILES_ACROSS)
    depths = _tiles(depth[..., None], side)[..., 0]
    is_filled = (depths > 0).mean(1) > LEAST_FILLED
    depths = depths[is_filled]
    has_depth = depths > 0
    rays = _tiles(rays_of(camera), side)[is_filled] * has_depth[..., None]
    inverse = np.divide(1.0, depths, out=np.zeros(depths.shape), where=has_depth)[..., None]

    planes = np.linalg.solve(rays.mT @ rays, rays.mT @ inverse)
    misfit = np.square(rays @ planes - inverse).sum((1, 2)) / np.square(inverse).sum((1, 2))
    flatness = 1 / (1 + misfit / ROUGHNESS**2)
    normals = -planes[..., 0] / np.linalg.norm(planes, axis=1)
    return normals, flatness / len(flatness)


def _tiles(image: Array, side: int) -> Array:
    """(height, width, channels) to (tiles, pixels, channels), without the remainder at the edges."""
    rows, columns = image.shape[0] // side, image.shape[1] // side
    channels = image.shape[2]
    grid = image[: rows * side, : columns * side].reshape(rows, side, columns, side, channels)
    return grid.swapaxes(1, 2).reshape(rows * columns, side * side, channels)


def _likeliest_up(normals: Array, share: Array) -> Array:
    pitch, roll = (grid.ravel() for grid in np.meshgrid(PITCHES, ROLLS))
    candidates = _up_of_camera(np.radians(pitch), np.radians(roll))
    level, plumb = _level_and_plumb((candidates @ normals.T).astype(np.float32), SEARCH_TOLERANCE)
    unusual = np.hypot((pitch - USUAL_PITCH) / PITCH_SPREAD, roll / ROLL_SPREAD)
    up = candidates[np.argmax((level + plumb) @ share - UNUSUAL_COST * unusual**2)]
    for tolerance in REFINING_TOLERANCES:
        up = _refined(up, normals, share, tolerance)
    return up


def _up_of_camera(pitch: Array, roll: Array) -> Array:
    return np.stack([np.cos(pitch) * np.sin(roll), -np.cos(pitch) * np.cos(roll), -np.sin(pitch)], 1)


def _level_and_plumb(cosine: Array, tolerance: float) -> tuple[Array, Array]:
    """From 0 to 1, for normals with this cosine to up. `tolerance` is in degrees.

    A level normal can stray in two directions and a plumb one in one, so it gets more room. Noise then favours neither.
    """
    width = 2 * float(np.radians(tolerance)) ** 2
    return np.exp((cosine**2 - 1) / (2 * width)), np.exp(-(cosine**2) / width)


def _refined(up: Array, normals: Array, share: Array, tolerance: float) -> Array:
    """By least squares, the direction most along the level normals and most across the plumb ones."""
    level, plumb = _level_and_plumb(normals @ up, tolerance)
    scatter = (normals.T * share * (level - plumb)) @ normals + STEADYING * np.outer(up, up)
    best = np.linalg.eigh(scatter).eigenvectors[:, -1]
    return best if best @ up > 0 else -best
