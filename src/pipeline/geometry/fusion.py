"""Fusing posed RGB-D frames into a mesh: a truncated signed distance in sparse blocks, then surface nets."""

from collections.abc import Iterable

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.compiled import compiled
from pipeline.geometry.poses import unproject, world_to_camera
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Camera

VOXEL = 0.015  # metres
TRUNCATION = 4 * VOXEL
MAX_DEPTH = 6.0  # metres; sensors are too noisy beyond
SIDE = 8  # voxels along a block
MAX_BLOCKS = 300_000  # 3 GB, and some 1,500 square metres of surface
MANY_FRAMES = 30  # among so many, what only one frame saw is mostly noise
PROBE_FOCAL = 120  # pixels: the focal length to which depth is thinned, to find the blocks that it touches
BITS = 21  # for each axis of a voxel's key
STEPS = np.array([1 << 2 * BITS, 1 << BITS, 1])  # from a voxel's key to its neighbour's along each axis
MIDDLE = 1 << BITS - 1


def fuse(frames: Iterable[tuple[Array, Camera, Array, Array]]) -> Scan:
    """Each frame is a pose, a pinhole camera, depth in metres, and the colour of each depth pixel."""
    slots: dict[int, int] = {}
    volume = np.zeros((0, SIDE**3, 5), np.float32)  # sums of weight, distance, red, green and blue
    count = 0
    for pose, camera, depth, colour in frames:
        depth = np.where(depth < MAX_DEPTH, depth, 0).astype(np.float32)
        keys = _blocks_near(depth, camera, pose)
        rows = np.array([slots.setdefault(key, len(slots)) for key in keys.tolist()], np.int64)
        if len(slots) > MAX_BLOCKS:
            raise InputError("The frames cover too much to fuse at once. Split them, or name a mesh made from them.")
        if len(slots) > len(volume):
            volume.resize((min(MAX_BLOCKS, 2 * len(slots)), *volume.shape[1:]), refcheck=False)
        intrinsics = camera.fx, camera.fy, camera.cx, camera.cy
        _integrate(volume, rows, _coordinates(keys), world_to_camera(pose), intrinsics, depth, colour)
        count += 1
    block, voxel = np.nonzero(volume[..., 0] >= (2 if count >= MANY_FRAMES else 1))
    keys = np.array(list(slots), np.int64)[block] + np.stack(np.unravel_index(voxel, 3 * [SIDE]), 1) @ STEPS
    order = np.argsort(keys)
    sums = volume[block, voxel]
    return _surface_net(keys[order], sums[order, 1:] / sums[order, :1])


def _coordinates(keys: Array) -> Array:
    return (keys[:, None] // STEPS & (1 << BITS) - 1) - MIDDLE


def _blocks_near(depth: Array, camera: Camera, pose: Array) -> Array:
    """The keys of the first voxels of the blocks within the truncation of a frame's surface."""
    every = max(1, int(camera.fx) // PROBE_FOCAL)
    depth = depth[::every, ::every]
    fx, fy, cx, cy = (value / every for value in (camera.fx, camera.fy, camera.cx, camera.cy))
    sparse = Camera(fx, fy, cx, cy, depth.shape[1], depth.shape[0])
    xyz = np.concatenate(
        [unproject(depth + shift, sparse, pose)[depth > 0] for shift in (-TRUNCATION / 2, TRUNCATION / 2)]
    )
    return np.unique((np.floor(xyz / (SIDE * VOXEL)).astype(np.int64) * SIDE + MIDDLE) @ STEPS)


@compiled
def _integrate(
    volume: Array, rows: Array, corners: Array, t: Array, intrinsics: tuple[float, ...], depth: Array, colour: Array
) -> None:
    fx, fy, cx, cy = intrinsics
    for block, slot in enumerate(rows):
        for voxel in range(SIDE**3):
            px = (corners[block, 0] + voxel // SIDE**2) * VOXEL
            py = (corners[block, 1] + voxel // SIDE % SIDE) * VOXEL
            pz = (corners[block, 2] + voxel % SIDE) * VOXEL
            z = t[2, 0] * px + t[2, 1] * py + t[2, 2] * pz + t[2, 3]
            u = (t[0, 0] * px + t[0, 1] * py + t[0, 2] * pz + t[0, 3]) / z * fx + cx + 0.5
            v = (t[1, 0] * px + t[1, 1] * py + t[1, 2] * pz + t[1, 3]) / z * fy + cy + 0.5
            if z > 0 and 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]:
                measured = depth[int(v), int(u)]
                if measured > 0 and measured - z > -TRUNCATION:
                    volume[slot, voxel, 0] += 1
                    volume[slot, voxel, 1] += min(1.0, (measured - z) / TRUNCATION)
                    for channel in range(3):
                        volume[slot, voxel, 2 + channel] += colour[int(v), int(u), channel]


def _surface_net(keys: Array, values: Array) -> Scan:
    """Where the distance changes sign between two voxels, a quad joins the four cells around that edge.

    `keys` is sorted, and `values` holds each voxel's distance and colour. A cell's vertex is the mean of its crossings.
    """
    quads = []
    crossings = []
    for axis in range(3):
        beside = np.searchsorted(keys, keys + STEPS[axis]).clip(max=len(keys) - 1)
        here, there = values[:, 0], values[beside, 0]
        edge = (keys[beside] == keys + STEPS[axis]) & ((here < 0) != (there < 0)) & (np.abs(here - there) < 1)
        along = (here[edge] / (here[edge] - there[edge]))[:, None]
        xyz = (_coordinates(keys[edge]) + along * np.eye(3)[axis]) * VOXEL
        crossings.append(np.hstack([xyz, values[edge, 1:] * (1 - along) + values[beside[edge], 1:] * along]))
        first, second = STEPS[(axis + 1) % 3], STEPS[(axis + 2) % 3]
        ring = keys[edge, None] - np.array([0, first, first + second, second])
        quads.append(np.where(here[edge, None] < 0, ring, ring[:, ::-1]))
    _, corners, sizes = np.unique(np.concatenate(quads).ravel(), return_inverse=True, return_counts=True)
    if not len(sizes):
        raise InputError(f"The frames show no surface within {MAX_DEPTH:g} m. Check that depth is in millimetres.")
    means = np.stack([np.bincount(corners, column.repeat(4)) / sizes for column in np.concatenate(crossings).T], 1)
    faces = corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return Scan(means[:, :3].astype(np.float32), means[:, 3:].round().astype(np.uint8), faces.astype(np.int32))
