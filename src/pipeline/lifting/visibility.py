"""Which points a view sees, and where (CLIP-cRSE, Eq. 1-2)."""

from dataclasses import replace

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.poses import rays_of, world_to_camera
from pipeline.records import UV_STEPS, Array, Camera, View

LENSES = ("pinhole", "opencv", "fisheye")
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


def _parameters(camera: Camera) -> tuple[float, ...]:
    sizes = camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height
    return tuple(map(float, (*sizes, LENSES.index(camera.lens), *camera.distortion)))


def sight(xyz: Array, view: View, tolerance: float) -> tuple[Array, Array]:
    cameras = _parameters(view.depth_camera), _parameters(view.color_camera)
    return _visible(np.ascontiguousarray(xyz), world_to_camera(view.pose), view.depth, *cameras, tolerance)


@compiled
def _pixel(x: float, y: float, camera: tuple[float, ...]) -> tuple[float, float]:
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
def _through_lens(x: Array, y: Array, camera: tuple[float, ...]) -> Array:
    pixels = np.empty((len(x), 2))
    for ray in range(len(x)):
        pixels[ray, 0], pixels[ray, 1] = _pixel(x[ray], y[ray], camera)
    return pixels


@compiled
def _in_frustum(xyz: Array, t: Array, sensor: tuple[float, ...], inside: Array) -> int:
    """List the points that may fall in the image, with a pixel to spare. Most do not, so this loop has no branch."""
    fx, fy, cx, cy, width, height = sensor[:6]
    left, right = np.float32((-1.5 - cx) / fx), np.float32((width + 0.5 - cx) / fx)
    top, bottom = np.float32((-1.5 - cy) / fy), np.float32((height + 0.5 - cy) / fy)
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = t[0], t[1], t[2]
    flat, flags = xyz.reshape(-1), np.empty(len(xyz), np.uint8)
    for point in range(len(flags)):
        px, py, pz = flat[3 * point], flat[3 * point + 1], flat[3 * point + 2]
        x, y, z = a * px + b * py + c * pz + d, e * px + f * py + g * pz + h, i * px + j * py + k * pz + m
        flags[point] = (x > left * z) & (x < right * z) & (y > top * z) & (y < bottom * z)
    count = np.uint64(0)
    for point in range(len(flags)):
        inside[count] = point
        count += flags[point]
    return int(count)


@compiled
def _visible(
    xyz: Array, t: Array, depth: Array, sensor: tuple[float, ...], camera: tuple[float, ...], tolerance: float
) -> tuple[Array, Array]:
    """The seen points, and their places in the colour image."""
    points, uv = np.empty(len(xyz), np.int32), np.empty((len(xyz), 2), np.uint16)
    count = 0
    inside = np.empty(len(xyz), np.uint32)
    for point in inside[: _in_frustum(xyz, t, sensor, inside)]:
        px, py, pz = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        z = t[2, 0] * px + t[2, 1] * py + t[2, 2] * pz + t[2, 3]
        if z <= 0:
            continue
        x = (t[0, 0] * px + t[0, 1] * py + t[0, 2] * pz + t[0, 3]) / z
        y = (t[1, 0] * px + t[1, 1] * py + t[1, 2] * pz + t[1, 3]) / z
        column, row = sensor[0] * x + sensor[2] + 0.5, sensor[1] * y + sensor[3] + 0.5
        if not (0 <= column < depth.shape[1] and 0 <= row < depth.shape[0]):
            continue
        measured = depth[np.uint32(row), np.uint32(column)] * 0.001
        if measured > 0 and abs(z - measured) < tolerance:
            u, v = _pixel(x, y, camera)
            u, v = (u + 0.5) / camera[4], (v + 0.5) / camera[5]
            if 0 <= u < 1 and 0 <= v < 1:
                points[count], uv[count, 0], uv[count, 1] = point, u * UV_STEPS + 0.5, v * UV_STEPS + 0.5
                count += 1
    return points[:count].copy(), uv[:count].copy()
