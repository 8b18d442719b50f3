"""Points that belong to no room: echoes, things seen through a window, and a reconstruction's floaters.

A box starts around the middle of the scan and takes in every surface that is near it or large, so that it follows a
corridor and reaches a second room. What is left outside is stray.
"""

import numpy as np

from pipeline.geometry.loose import unreferenced
from pipeline.geometry.neighbours import area_of_points, describe_neighbourhoods, tree_of
from pipeline.records import Array
from pipeline.records.scans import Scan

SAMPLES = 5000  # of the points outside the box, in each round
NEIGHBOURS = 16
FEWEST_POINTS = 200  # in a cloud that has a shape to stray from
SPARSER = 2.5  # times the usual spacing, within which points are as dense as the rest
CORE = 0.25, 0.75  # the quantiles of the first box
FLATNESS = 0.15  # a flat neighbourhood's least spread over its middle one

# In lengths of the box's longest side.
MARGIN = 0.05  # within which a point counts as inside
FRINGE = 0.25  # within which even a scattered point is kept
NEAR = 1.0  # within which any surface is taken in
SPARSEST = 0.2  # the mean distance to the neighbours of a point on a flat surface
DENSE = 0.04  # the same, on any other surface
LARGE = 0.3  # the side of a square with the area of a surface that is taken in from any distance


def find_strays(scan: Scan) -> Array:
    """(N,) bool."""
    rng = np.random.default_rng(0)
    sample = np.unique(scan.xyz[_some(len(scan.xyz), rng)], axis=0)  # some scanners write missed rays as one point
    box = np.quantile(sample, CORE, axis=0)
    strays = np.zeros(len(scan.xyz), bool)
    if not np.ptp(box, axis=0).any() or (len(sample) < FEWEST_POINTS and not len(scan.faces)):
        return strays

    usual = np.median(describe_neighbourhoods(sample, NEIGHBOURS)[1]) if len(sample) >= FEWEST_POINTS else 0.0
    is_loose = unreferenced(scan)
    outside = np.arange(len(scan.xyz), dtype=np.int32)
    while True:
        size = np.ptp(box, axis=0).max()
        outside = outside[_gaps(scan.xyz[outside], box) > MARGIN * size]
        corners = _on_faces(scan, outside[~is_loose[outside]])
        points = _on_surfaces(scan.xyz[outside[is_loose[outside]]], size, max(DENSE * size, SPARSER * usual), rng)
        xyz, area = map(np.concatenate, zip(corners, points, strict=True))
        joining = _joining(_gaps(xyz, box), area, size)
        if not len(joining):
            strays[outside] = _gaps(scan.xyz[outside], box) > max(FRINGE * size, SPARSER * usual)
            return strays
        box = np.array([np.minimum(box[0], xyz[joining].min(0)), np.maximum(box[1], xyz[joining].max(0))])


def _some(count: int, rng: np.random.Generator) -> Array:
    return rng.choice(count, min(count, SAMPLES), replace=False)


def _gaps(xyz: Array, box: Array) -> Array:
    """How far each point lies outside a box (2, 3), along the axis on which it lies farthest."""
    gaps = np.zeros(len(xyz), xyz.dtype)
    for values, low, high in zip(xyz.T, *box.astype(xyz.dtype), strict=True):
        gaps = np.maximum(gaps, np.maximum(low - values, values - high))
    return gaps


def _joining(gaps: Array, area: Array, size: float) -> Array:
    """The pieces of surface that are near; or if none is, the nearest that add up to a large one."""
    near = np.flatnonzero(gaps < NEAR * size)
    if len(near) or area.sum() < (LARGE * size) ** 2:
        return near
    order = np.argsort(gaps)
    return order[: np.searchsorted(area[order].cumsum(), (LARGE * size) ** 2) + 1]


def _on_faces(scan: Scan, vertices: Array) -> tuple[Array, Array]:
    """The positions of some of a mesh's vertices, and the area that each stands for. A spike has next to none."""
    is_chosen = np.zeros(len(scan.xyz), bool)
    is_chosen[vertices] = True
    faces = scan.faces[is_chosen[scan.faces].any(1)]
    corners = scan.xyz[faces]
    shortest = np.square(corners - np.roll(corners, 1, axis=1)).sum(2).min(1)
    area = np.bincount(faces.ravel(), shortest.repeat(3) / 6, len(scan.xyz))
    return scan.xyz[vertices], area[vertices]


def _on_surfaces(xyz: Array, size: float, dense: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Those of a sample of points that lie flat or under `dense` apart, and the area that each stands for."""
    if len(xyz) <= NEIGHBOURS:
        return xyz[:0], np.zeros(0)
    sample = xyz[_some(len(xyz), rng)]
    distances, near = tree_of(sample).query(sample, NEIGHBOURS + 1)
    spacing = distances[:, 1:].mean(1)
    centred = sample[near] - sample[near].mean(1, keepdims=True, dtype=np.float64)
    spread = np.linalg.eigvalsh(centred.transpose(0, 2, 1) @ centred)

    # Seen from far away, any clump looks flat; so a point must be as dense as its neighbours.
    is_even = spacing <= 2 * np.median(spacing[near], axis=1)
    is_flat = (spread[:, 0] < FLATNESS**2 * spread[:, 1]) & (spacing < SPARSEST * size)
    on_surface = is_even & (is_flat | (spacing < dense))
    return sample[on_surface], area_of_points(spacing[on_surface], NEIGHBOURS)
