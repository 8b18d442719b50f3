"""One k-d tree search that gives both a point's normal and its density (LT-CM-GACNet++, Eq. 1-2)."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.records import Array

QUERY_CHUNK = 1 << 14


def tree_of(xyz: Array) -> Any:
    from scipy.spatial import KDTree  # slow to import, and meshes render without it

    return KDTree(xyz, leafsize=24, balanced_tree=False, compact_nodes=False)


def describe_neighbourhoods(xyz: Array, k: int, threads: int = 1) -> tuple[Array, Array]:
    """Each point's unsigned normal (P, 3), and its mean distance to its k neighbours (P,), the inverse of density."""
    tree, k = tree_of(xyz), min(k, len(xyz) - 1)
    axes, spacing = np.empty((len(xyz), 3), np.float32), np.empty(len(xyz), np.float32)

    def describe(first: int) -> None:
        chunk = tree.indices[first : first + QUERY_CHUNK]  # the tree's own order is kind to the cache
        distances, near = tree.query(xyz[chunk], range(1, k + 2))
        axes[chunk], spacing[chunk] = _flattest_axes(tree.data, near), distances.sum(1) / max(k, 1)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(describe, range(0, len(xyz), QUERY_CHUNK)))
    return axes, spacing


def area_of_points(distance: Array, k: int) -> Array:
    """The surface that each point stands for. Its k neighbours fill a disc, at 2/3 of its radius on average."""
    return np.pi * np.square(1.5 * distance) / k


@compiled
def _flattest_axes(xyz: Array, near: Array) -> Array:
    """The eigenvector of each neighbourhood's covariance that has the smallest eigenvalue, in closed form."""
    axes = np.zeros((len(near), 3), np.float32)
    for point in range(len(near)):
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        home, k = near[point, 0], near.shape[1]
        for other in near[point]:
            x, y, z = xyz[other, 0] - xyz[home, 0], xyz[other, 1] - xyz[home, 1], xyz[other, 2] - xyz[home, 2]
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        xx, yy, zz = xx - sx * sx / k, yy - sy * sy / k, zz - sz * sz / k
        xy, xz, yz = xy - sx * sy / k, xz - sx * sz / k, yz - sy * sz / k

        mean = (xx + yy + zz) / 3
        a, b, c = xx - mean, yy - mean, zz - mean
        radius = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
        determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
        shift = 2 * radius * np.cos((np.arccos(min(1.0, max(-1.0, determinant / (2 * radius**3)))) + 2 * np.pi) / 3)
        a, b, c = a - shift, b - shift, c - shift

        # The eigenvector is normal to every row of the shifted matrix; take the best conditioned cross product.
        axes[point, 2], longest = 1, 0.0
        for x, y, z in (
            (xy * yz - xz * b, xz * xy - a * yz, a * b - xy * xy),
            (xy * c - xz * yz, xz * xz - a * c, a * yz - xy * xz),
            (b * c - yz * yz, yz * xz - xy * c, xy * yz - b * xz),
        ):
            length = np.sqrt(x * x + y * y + z * z)
            if length > longest:
                axes[point, 0], axes[point, 1], axes[point, 2], longest = x / length, y / length, z / length, length
    return axes
