"""Which points a view sees, and where (CLIP-cRSE, Eq. 1-2)."""

from dataclasses import replace

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.poses import rays_of, world_to_camera
from pipeline.records import Array
from pipeline.records.views import UV_STEPS, Camera, View

LENSES = ("pinhole", "opencv", "fisheye")
Parameters = tuple[float, ...]
RUN = 128
CAST_WIDTH = 800  # pixels across a ray-cast depth map
MAX_TANGENT = 2.5  # of its half angle, as a fisheye can reach 90 degrees


def seen_by(xyz: Array, view: View, tolerance: float) -> Array:
    """The indices of the points that one view sees."""
    return sight(xyz, view, tolerance)[0]


def through_lens(camera: Camera, x: Array, y: Array) -> Array:
    """(n, 2) pixels of the rays (x, y, 1)."""
    return _through_lens(x, y, _parameters(camera))


def pinhole_over(camera: Camera) -> Camera:
    """A pinhole camera that sees what `camera` does."""
    sensor = replace(camera, lens="pinhole", distortion=(0.0,) * 4)
    if camera.lens == "fisheye":
        angle = min(camera.width / 2 / camera.fx, np.arctan(MAX_TANGENT))
        wider = float(np.tan(angle) * camera.fx / (camera.width / 2))
        sensor = replace(sensor, fx=camera.fx / wider, fy=camera.fy / wider)
    width = min(CAST_WIDTH, camera.width)
    return sensor.resized(width, round(camera.height * width / camera.width))


def pixels_under(sensor: Camera, camera: Camera, image: Array) -> Array:
    """An image of any size through `camera`, as the pinhole `sensor` in the same place would have taken it."""
    x, y, _ = rays_of(sensor).reshape(-1, 3).T
    u, v = through_lens(camera.resized(*image.shape[1::-1]), x, y).round().astype(int).T
    found = image[v.clip(0, image.shape[0] - 1), u.clip(0, image.shape[1] - 1)]
    return found.reshape(sensor.height, sensor.width, *image.shape[2:])


def _parameters(camera: Camera) -> Parameters:
    sizes = camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height
    return tuple(map(float, (*sizes, LENSES.index(camera.lens), *camera.distortion)))


def sight(xyz: Array, view: View, tolerance: float) -> tuple[Array, Array]:
    """The seen points, and their places in the colour image. Transposed, `xyz` should be contiguous."""
    cameras = _parameters(view.depth_camera), _parameters(view.color_camera)
    x, y, z = np.ascontiguousarray(xyz.T, np.float32)
    return _visible(x, y, z, world_to_camera(view.pose), np.ascontiguousarray(view.depth).ravel(), *cameras, tolerance)


@compiled
def _pixel(x: float, y: float, camera: Parameters) -> tuple[float, float]:
    fx, fy, cx, cy, _, _, lens, k1, k2, k3, k4 = camera
    r2 = x * x + y * y
    if lens == 1:  # k3 and k4 hold p1 and p2
        radial = 1 + r2 * (k1 + r2 * k2)
        x, y = x * radial + 2 * k3 * x * y + k4 * (r2 + 2 * x * x), y * radial + 2 * k4 * x * y + k3 * (r2 + 2 * y * y)
    elif lens == 2 and r2 > 0:
        angle = np.arctan(np.sqrt(r2))
        a2 = angle * angle
        scale = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / np.sqrt(r2)
        x, y = x * scale, y * scale
    return fx * x + cx, fy * y + cy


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
    """A run of points is projected by a loop that has no branch, and so vectorises. Most runs then miss the image."""
    points, uv, count = np.empty(len(xs) + 1, np.int32), np.empty((len(xs) + 1, 2), np.uint16), np.uint64(0)
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = t[0], t[1], t[2]
    fx, fy, cx, cy, width, height = np.array([*sensor[:2], sensor[2] + 0.5, sensor[3] + 0.5, *sensor[4:6]], np.float32)
    across, down, ahead = np.empty((3, RUN), np.float32)
    pixel, inside, hits = np.empty(RUN, np.int32), np.empty(RUN, np.uint8), np.empty(RUN + 1, np.uint16)
    for first in range(0, len(xs), RUN):
        run_x, run_y, run_z, any_inside = xs[first : first + RUN], ys[first : first + RUN], zs[first : first + RUN], 0
        for at in range(len(run_x)):
            px, py, pz = run_x[at], run_y[at], run_z[at]
            z = i * px + j * py + k * pz + m
            x, y = (a * px + b * py + c * pz + d) / z, (e * px + f * py + g * pz + h) / z
            column, row = fx * x + cx, fy * y + cy
            within = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
            across[at], down[at], ahead[at], inside[at] = x, y, z, within
            pixel[at] = np.int32(row) * np.int32(width) + np.int32(column) if within else 0
            any_inside |= within
        if not any_inside:
            continue
        found = np.uint64(0)
        for at in range(len(run_x)):
            measured, hits[found] = depth[np.uint32(pixel[at])], at
            found += np.uint64(inside[at] & (measured > 0) & (abs(ahead[at] - measured * 0.001) < tolerance))
        for at in hits[:found]:
            u, v = _pixel(across[at], down[at], camera)
            u, v = (u + 0.5) * (1 / camera[4]), (v + 0.5) * (1 / camera[5])
            points[count], uv[count, 0], uv[count, 1] = first + at, int(u * UV_STEPS + 0.5), int(v * UV_STEPS + 0.5)
            count += np.uint64((u >= 0) & (u < 1) & (v >= 0) & (v < 1))
    return points[:count].copy(), uv[:count].copy()
