"""Which points a view sees, and where (CLIP-cRSE, Eq. 1-2)."""

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.poses import world_to_camera
from pipeline.records import Array
from pipeline.records.views import UV_STEPS, Camera, View

# Compiled code takes a camera as numbers: fx, fy, cx, cy, width, height, its lens, and the distortion terms.
Parameters = tuple[float, ...]
PINHOLE, OPENCV, BROWN, FISHEYE = range(4)
LENSES = {"pinhole": PINHOLE, "opencv": OPENCV, "brown": BROWN, "fisheye": FISHEYE}
DISTORTION_TERMS = 8
RUN = 128  # points that are projected together


def seen_by(xyz: Array, view: View, tolerance: float) -> Array:
    """The indices of the points that one view sees."""
    return sight(xyz, view, tolerance)[0]


def sight(xyz: Array, view: View, tolerance: float) -> tuple[Array, Array]:
    """The seen points, and their places in the colour image. Transposed, `xyz` should be contiguous."""
    cameras = _parameters(view.depth_camera), _parameters(view.color_camera)
    x, y, z = np.ascontiguousarray(xyz.T, np.float32)
    return _visible(x, y, z, world_to_camera(view.pose), np.ascontiguousarray(view.depth).ravel(), *cameras, tolerance)


def through_lens(camera: Camera, x: Array, y: Array) -> Array:
    """(n, 2) pixels of the rays (x, y, 1)."""
    return _through_lens(x, y, _parameters(camera))


def _parameters(camera: Camera) -> Parameters:
    intrinsics = camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height
    padding = [0] * (DISTORTION_TERMS - len(camera.distortion))
    return tuple(map(float, (*intrinsics, LENSES[camera.lens], *camera.distortion, *padding)))


@compiled
def _pixel(x: float, y: float, camera: Parameters) -> tuple[float, float]:
    """It is kept this short so that it is inlined, and a pinhole camera pays for no lens."""
    fx, fy, cx, cy = camera[:4]
    if camera[6] != PINHOLE:
        x, y = _distorted(x, y, camera)
    return fx * x + cx, fy * y + cy


@compiled
def _distorted(x: float, y: float, camera: Parameters) -> tuple[float, float]:
    lens = camera[6]
    r2 = x * x + y * y
    if lens == FISHEYE:
        k1, k2, k3, k4 = camera[7:11]
        angle = np.arctan(np.sqrt(r2))
        a2 = angle * angle
        scale = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / np.sqrt(r2) if r2 > 0 else 1.0
        x, y = x * scale, y * scale
    else:
        k1, k2, p1, p2, k3, k4, k5, k6 = camera[7:]
        if lens == BROWN:
            scale = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))
        else:
            scale = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        x, y = x * scale + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * scale + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    return x, y


@compiled
def _through_lens(x: Array, y: Array, camera: Parameters) -> Array:
    pixels = np.empty((len(x), 2))
    for ray in range(len(x)):
        pixels[ray, 0], pixels[ray, 1] = _pixel(x[ray], y[ray], camera)
    return pixels


@compiled
def _visible(
    xs: Array, ys: Array, zs: Array, t: Array, depth: Array, sensor: Parameters, camera: Parameters, tolerance: float
) -> tuple[Array, Array]:
    """A run of points is projected by a loop that has no branch, and so vectorises. Most runs then miss the image.

    `t` takes the world to the camera. Each list is written one past its end, which grows if the entry is to stay.
    """
    points = np.empty(len(xs) + 1, np.int32)
    uv = np.empty((len(xs) + 1, 2), np.uint16)
    count = np.uint64(0)
    (t00, t01, t02, t03), (t10, t11, t12, t13), (t20, t21, t22, t23) = t[0], t[1], t[2]
    fx, fy, cx, cy, width, height = np.array([*sensor[:2], sensor[2] + 0.5, sensor[3] + 0.5, *sensor[4:6]], np.float32)
    across, down, ahead = np.empty((3, RUN), np.float32)
    pixel = np.empty(RUN, np.int32)
    inside = np.empty(RUN, np.uint8)
    hits = np.empty(RUN + 1, np.uint16)
    for first in range(0, len(xs), RUN):
        # Project the run into the depth map.
        run_x, run_y, run_z = xs[first : first + RUN], ys[first : first + RUN], zs[first : first + RUN]
        any_inside = 0
        for at in range(len(run_x)):
            px, py, pz = run_x[at], run_y[at], run_z[at]
            z = t20 * px + t21 * py + t22 * pz + t23
            x = (t00 * px + t01 * py + t02 * pz + t03) / z
            y = (t10 * px + t11 * py + t12 * pz + t13) / z
            column, row = fx * x + cx, fy * y + cy
            within = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
            across[at], down[at], ahead[at] = x, y, z
            inside[at] = within
            pixel[at] = np.int32(row) * np.int32(width) + np.int32(column) if within else 0
            any_inside |= within
        if not any_inside:
            continue

        # Keep the points that lie at the measured depth.
        found = np.uint64(0)
        for at in range(len(run_x)):
            millimetres = depth[np.uint32(pixel[at])]
            hits[found] = at
            found += np.uint64(inside[at] & (millimetres > 0) & (abs(ahead[at] - millimetres * 0.001) < tolerance))

        # Of those, keep the ones that the colour image shows.
        for at in hits[:found]:
            u, v = _pixel(across[at], down[at], camera)
            u, v = (u + 0.5) * (1 / camera[4]), (v + 0.5) * (1 / camera[5])
            points[count] = first + at
            uv[count, 0], uv[count, 1] = int(u * UV_STEPS + 0.5), int(v * UV_STEPS + 0.5)
            count += np.uint64((u >= 0) & (u < 1) & (v >= 0) & (v < 1))
    return points[:count].copy(), uv[:count].copy()
