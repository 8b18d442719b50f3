"""One search that gives both a point's normal and its density (LT-CM-GACNet++, Eq. 1-2)."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from pipeline.geometry.box_tree import box_tree, nearest
from pipeline.geometry.compiled import compiled
from pipeline.records import Array

QUERY_CHUNK = 1 << 14


def tree_of(xyz: Array) -> Any:
    from scipy.spatial import KDTree  # slow to import, and meshes render without it

    return KDTree(xyz, leafsize=24, balanced_tree=False, compact_nodes=False)


def describe_neighbourhoods(xyz: Array, k: int, threads: int = 1) -> tuple[Array, Array]:
    """Each point's unsigned normal (P, 3), and its mean distance to its k neighbours (P,), the inverse of density."""
    xyz = np.ascontiguousarray(xyz, np.float32)
    tree = box_tree(xyz)
    k = min(k, len(xyz) - 1)
    axes = np.empty((len(xyz), 3), np.float32)
    spacing = np.empty(len(xyz), np.float32)

    def describe(first: int) -> None:
        rows = slice(first, first + QUERY_CHUNK)  # the tree's own order is kind to the cache
        near, squares = nearest(tree, tree.xyz[rows], k + 1)
        axes[tree.points[rows]] = _flattest_axes(xyz, near)
        spacing[tree.points[rows]] = np.sqrt(squares).sum(1) / max(k, 1)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(describe, range(0, len(xyz), QUERY_CHUNK)))
    return axes, spacing


def area_of_points(distance: Array, k: int) -> Array:
    """The surface that each point stands for. Its k neighbours fill a disc, at 2/3 of its radius on average."""
    return np.pi * np.square(1.5 * distance) / k


@compiled
def _flattest_axes(xyz: Array, near: Array) -> Array:
    """The eigenvector of each neighbourhood's covariance that has the smallest eigenvalue, in closed form."""
    axes = np.empty((len(near), 3), np.float32)
    for point in range(len(near)):
        xx, xy, xz, yy, yz, zz = _scatter_matrix(xyz, near, point)
        mean = (xx + yy + zz) / 3
        a, b, c = xx - mean, yy - mean, zz - mean
        shift = _smallest_eigenvalue(a, xy, xz, b, yz, c)
        axes[point, 0], axes[point, 1], axes[point, 2] = _null_vector(a - shift, xy, xz, b - shift, yz, c - shift)
    return axes


@compiled
def _scatter_matrix(xyz: Array, near: Array, point: int) -> tuple[float, float, float, float, float, float]:
    """Its upper triangle, row by row. The sums are taken about the point itself, so that they lose no digits."""
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    own = near[point, 0]
    home = np.float64(xyz[own, 0]), np.float64(xyz[own, 1]), np.float64(xyz[own, 2])
    for other in near[point]:
        x, y, z = xyz[other, 0] - home[0], xyz[other, 1] - home[1], xyz[other, 2] - home[2]
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
    k = near.shape[1]
    return xx - sx * sx / k, xy - sx * sy / k, xz - sx * sz / k, yy - sy * sy / k, yz - sy * sz / k, zz - sz * sz / k


@compiled
def _smallest_eigenvalue(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> float:
    """Of a symmetric matrix whose trace is zero, by the trigonometric solution of its cubic."""
    radius = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos(min(1.0, max(-1.0, determinant / (2 * radius**3))))
    return float(2 * radius * np.cos((angle + 2 * np.pi) / 3))


@compiled
def _null_vector(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple[float, float, float]:
    """It is normal to every row of a singular symmetric matrix, so take the best conditioned cross product of two."""
    vector = 0.0, 0.0, 1.0
    longest = 0.0
    for x, y, z in (
        (xy * yz - xz * yy, xz * xy - xx * yz, xx * yy - xy * xy),
        (xy * zz - xz * yz, xz * xz - xx * zz, xx * yz - xy * xz),
        (yy * zz - yz * yz, yz * xz - xy * zz, xy * yz - yy * xz),
    ):
        length = np.sqrt(x * x + y * y + z * z)
        if length > longest:
            vector = x / length, y / length, z / length
            longest = length
    return vector
