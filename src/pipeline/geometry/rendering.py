"""Depth and colour images of a scan through a pinhole camera. Meshes are ray-cast; clouds are drawn as splats."""

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.poses import world_to_camera
from pipeline.geometry.surface import surface_colours
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Camera

NEAR = 0.05  # metres
BACKGROUND = 255
RUN = 64
SPLAT_NEIGHBOURS = 8
SPLAT_SCALE = 0.9  # radius over mean neighbour distance
HOLE_REACH = 5  # radii within which points must surround a pixel to close it
MAX_SPLAT = 4  # times the median radius, so that a stray point hides nothing


class Renderer:
    """Faces or points are taken in runs of their stored order, and a run outside the view costs nothing."""

    def __init__(self, scan: Scan, threads: int = 1) -> None:
        self.scan = scan
        if len(scan.faces):
            self.spheres = _bound_runs(scan.xyz, scan.faces)
        else:
            self.axes, spacing = describe_neighbourhoods(scan.xyz, SPLAT_NEIGHBOURS, threads)
            self.radii = SPLAT_SCALE * np.minimum(spacing, MAX_SPLAT * np.median(spacing))
            self.spheres = _bound_runs(scan.xyz, np.arange(len(scan.xyz), dtype=np.int32)[:, None])
            self.spheres[:, 3] += HOLE_REACH * self.radii.max()

    def render(self, pose: Array, camera: Camera) -> tuple[Array, Array]:
        """Colour (height, width, 3) uint8, and depth (height, width) float32 along the axis, 0 where nothing is hit."""
        scan, transform = self.scan, world_to_camera(pose)
        rgb = np.full((camera.height, camera.width, 3), BACKGROUND, np.uint8)
        depth = np.full(rgb.shape[:2], np.inf, np.float32)
        intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy], np.float64)
        shown = self._in_view(transform, camera)
        if len(scan.faces):
            face, weights = _cast_rays(scan.xyz, scan.faces, shown, transform, intrinsics, depth)
            hit = np.flatnonzero(face >= 0)
            rgb.reshape(-1, 3)[hit] = surface_colours(scan, face.take(hit), weights.reshape(-1, 3).take(hit, 0))
        else:
            local, radii = _moved(scan.xyz, shown, transform), self.radii[shown]
            owner = _draw_splats(
                local, _moved(self.axes, shown, transform * (np.arange(4) < 3)), radii, intrinsics, depth
            )
            _close_holes(local, radii, intrinsics, depth, owner)
            rgb[owner >= 0] = scan.rgb[shown[owner[owner >= 0]]]
        return rgb, np.where(np.isfinite(depth), depth, np.float32(0))

    def _in_view(self, transform: Array, camera: Camera) -> Array:
        centres, radii = (
            np.einsum("ij,nj->in", transform[:, :3], self.spheres[:, :3]) + transform[:, 3:],
            self.spheres[:, 3],
        )
        inside = np.ones(len(radii), bool)
        for axis, focal, middle, size in (
            (0, camera.fx, camera.cx, camera.width),
            (1, camera.fy, camera.cy, camera.height),
        ):
            slope = (max(middle, size - middle) + 1) / focal
            inside &= np.abs(centres[axis]) - slope * centres[2] <= 1.02 * radii * np.hypot(1, slope)
        items = (np.flatnonzero(inside).astype(np.int32)[:, None] * RUN + np.arange(RUN, dtype=np.int32)).ravel()
        return items[: np.searchsorted(items, len(self.scan.faces) or len(self.scan.xyz))]


@compiled
def _bound_runs(xyz: Array, items: Array) -> Array:
    """(runs, 4): a sphere's centre and radius around the vertices of each run of `items`."""
    spheres = np.empty((-(-len(items) // RUN), 4))
    for run in range(len(spheres)):
        squares = 0.0
        for axis in range(3):
            low, high = np.inf, -np.inf
            for vertex in items[run * RUN : (run + 1) * RUN].flat:
                low, high = min(low, xyz[vertex, axis]), max(high, xyz[vertex, axis])
            spheres[run, axis], squares = (low + high) / 2, squares + (high - low) ** 2
        spheres[run, 3] = np.sqrt(squares) / 2
    return spheres


@compiled
def _local(xyz: Array, index: int, t: Array) -> tuple[float, float, float]:
    x, y, z = _row(xyz, index)
    return (
        t[0, 0] * x + t[0, 1] * y + t[0, 2] * z + t[0, 3],
        t[1, 0] * x + t[1, 1] * y + t[1, 2] * z + t[1, 3],
        t[2, 0] * x + t[2, 1] * y + t[2, 2] * z + t[2, 3],
    )


@compiled
def _moved(xyz: Array, chosen: Array, t: Array) -> Array:
    moved = np.empty((len(chosen), 3), np.float32)
    for place, index in enumerate(chosen):
        moved[place, 0], moved[place, 1], moved[place, 2] = _local(xyz, index, t)
    return moved


@compiled
def _pixel_range(low: float, high: float, near: float, far: float, focal: float, centre: float, size: int) -> range:
    """The pixels that a box can cover along one image axis, from its extent across that axis and in depth."""
    first, last = min(low / near, low / far) * focal + centre, max(high / near, high / far) * focal + centre
    return range(int(np.ceil(min(max(first, 0), size))), int(np.floor(max(min(last, size - 1), -1))) + 1)


@compiled
def _cross(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def _row(xyz: Array, index: int) -> tuple[float, float, float]:
    return np.float64(xyz[index, 0]), np.float64(xyz[index, 1]), np.float64(xyz[index, 2])


@compiled
def _cast_rays(
    xyz: Array, faces: Array, shown: Array, t: Array, intrinsics: Array, depth: Array
) -> tuple[Array, Array]:
    """Each triangle is tried against the rays inside its bounds, which needs no clipping and leaves no cracks.

    Returns each pixel's face, or -1, and the weights of that face's corners.
    """
    owner, weights = np.full(depth.shape, -1, np.int32), np.empty((*depth.shape, 3), np.float32)
    fx, fy, cx, cy = intrinsics
    for face in shown:
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        a, b, c = _local(xyz, i, t), _local(xyz, j, t), _local(xyz, k, t)
        near, far = max(min(a[2], b[2], c[2]), NEAR), max(a[2], b[2], c[2])
        if far < NEAR:
            continue
        columns = _pixel_range(min(a[0], b[0], c[0]), max(a[0], b[0], c[0]), near, far, fx, cx, depth.shape[1])
        if not len(columns):
            continue
        bc, ca, ab = _cross(b, c), _cross(c, a), _cross(a, b)
        volume = a[0] * bc[0] + a[1] * bc[1] + a[2] * bc[2]
        for row in _pixel_range(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]), near, far, fy, cy, depth.shape[0]):
            for column in columns:
                x, y = (column - cx) / fx, (row - cy) / fy
                u, v, w = bc[0] * x + bc[1] * y + bc[2], ca[0] * x + ca[1] * y + ca[2], ab[0] * x + ab[1] * y + ab[2]
                if min(u * volume, v * volume, w * volume) >= 0 and NEAR <= volume / (u + v + w) < depth[row, column]:
                    depth[row, column], owner[row, column] = volume / (u + v + w), face
                    weights[row, column] = u / (u + v + w), v / (u + v + w), w / (u + v + w)
    return owner, weights


@compiled
def _draw_splats(xyz: Array, axes: Array, radii: Array, intrinsics: Array, depth: Array) -> Array:
    """Each point is a disc in its own tangent plane; of two, the nearer centre wins. Returns each pixel's point."""
    fx, fy, cx, cy = intrinsics
    height, width = depth.shape
    rank, owner = np.full(depth.shape, np.inf, np.float32), np.full(depth.shape, -1, np.int32)
    for point in range(len(xyz)):
        (px, py, pz), (nx, ny, nz), radius = _row(xyz, point), _row(axes, point), radii[point]
        if pz - radius < NEAR:
            continue
        for row in _pixel_range(py - radius, py + radius, pz - radius, pz + radius, fy, cy, height):
            for column in _pixel_range(px - radius, px + radius, pz - radius, pz + radius, fx, cx, width):
                x, y = (column - cx) / fx, (row - cy) / fy
                z = (nx * px + ny * py + nz * pz) / (nx * x + ny * y + nz)
                away = np.sqrt((x * z - px) ** 2 + (y * z - py) ** 2 + (z - pz) ** 2)
                if away <= radius and z + away < rank[row, column]:
                    rank[row, column], depth[row, column], owner[row, column] = z + away, z, point
        column, row = round(px / pz * fx + cx), round(py / pz * fy + cy)  # a small disc can slip between the rays
        if 0 <= column < width and 0 <= row < height and pz + 2 * radius < rank[row, column]:
            rank[row, column], depth[row, column], owner[row, column] = pz + 2 * radius, pz, point
    return owner


@compiled
def _close_holes(xyz: Array, radii: Array, intrinsics: Array, depth: Array, owner: Array) -> None:
    """A pixel with nearer points on all four sides looks through a gap in their surface, and takes the farthest.

    Discs wide enough to close every such gap would also swell each outline.
    """
    fx, fy, cx, cy = intrinsics
    height, width = depth.shape
    nearest, source = np.full((4, height, width), np.inf, np.float32), np.zeros((4, height, width), np.int32)
    for point in range(len(xyz)):
        px, py, pz = _row(xyz, point)
        if pz < NEAR:
            continue
        u, v, reach, behind = px / pz * fx + cx, py / pz * fy + cy, HOLE_REACH * radii[point], pz + radii[point]
        columns = _pixel_range(px - reach, px + reach, pz, pz, fx, cx, width)
        if not len(columns):
            continue
        for row in _pixel_range(py - reach, py + reach, pz, pz, fy, cy, height):
            for column in columns:
                if depth[row, column] > behind:
                    side = 2 * (row < v) + (column < u)
                    if pz < nearest[side, row, column]:
                        nearest[side, row, column], source[side, row, column] = pz, point
    for row in range(height):
        for column in range(width):
            side = nearest[:, row, column].argmax()
            if nearest[side, row, column] < depth[row, column]:
                depth[row, column], owner[row, column] = nearest[side, row, column], source[side, row, column]
