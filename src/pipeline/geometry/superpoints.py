"""Superpoints: small regions of one slope and one colour, which seldom cross from an object to the next."""

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.graphs import root_of
from pipeline.records import Array

# In units of what may differ within a superpoint.
BEND = 0.45  # radians
COLOUR = 0.22  # of the range
STEP = 1.5  # spacings out of the plane

MOST_POINTS = 120
FEWEST_POINTS = 12
SORT_STEPS = 4096  # to a gap of 1, in the 16 bits that gaps are sorted by


def find_superpoints(xyz: Array, normal: Array, rgb: Array, pairs: Array, spacing: float) -> Array:
    """(P,) numbers from 0. `pairs` joins near points, which lie about `spacing` apart. Normals have either sign."""
    parts = xyz / (STEP * spacing), normal, rgb * np.float32(1 / (255 * COLOUR))
    features = np.concatenate(parts, 1, dtype=np.float32)  # (P, 9): position, normal and colour
    ordered = pairs[np.argsort(_pair_gaps(features, pairs), kind="stable")]
    return np.unique(_grow(features, ordered), return_inverse=True)[1].astype(np.int32)


@compiled
def _gap(features: Array, a: int, b: int) -> tuple[float, float]:
    """How far two superpoints are from being one, squared; and the cosine of their normals."""
    cosine = step = colour = 0.0
    for axis in range(3):
        cosine += features[a, 3 + axis] * features[b, 3 + axis]
        step += features[a, 3 + axis] * (features[b, axis] - features[a, axis])
        colour += (features[a, 6 + axis] - features[b, 6 + axis]) ** 2
    return 2 * (1 - abs(cosine)) / BEND**2 + step**2 + colour, cosine


@compiled
def _pair_gaps(features: Array, pairs: Array) -> Array:
    gaps = np.empty(len(pairs), np.uint16)  # which NumPy sorts by radix
    for pair in range(len(pairs)):
        gaps[pair] = min(SORT_STEPS * np.sqrt(_gap(features, pairs[pair, 0], pairs[pair, 1])[0]), 65535)
    return gaps


@compiled
def _grow(features: Array, pairs: Array) -> Array:
    """Join the most alike neighbours first, while their superpoints' means agree. A second pass absorbs scraps."""
    parent = np.arange(len(features))
    size = np.ones(len(features), np.int32)
    for scraps in (False, True):
        for pair in range(len(pairs)):
            a, b = root_of(parent, pairs[pair, 0]), root_of(parent, pairs[pair, 1])
            if size[a] < size[b]:
                a, b = b, a
            if a == b or (size[b] >= FEWEST_POINTS if scraps else size[a] + size[b] > MOST_POINTS):
                continue
            gap, cosine = _gap(features, a, b)
            if scraps or gap < 1:
                _blend(features, a, b, size[b] / (size[a] + size[b]), cosine < 0)
                parent[b] = a
                size[a] += size[b]
    return np.array([root_of(parent, node) for node in range(len(parent))])


@compiled
def _blend(features: Array, a: int, b: int, share: float, is_opposed: bool) -> None:
    """Move row `a` towards row `b` by `share`, and keep its normal of unit length."""
    for axis in range(9):
        other = -features[b, axis] if 3 <= axis < 6 and is_opposed else features[b, axis]
        features[a, axis] += (other - features[a, axis]) * share
    length = np.sqrt(features[a, 3] ** 2 + features[a, 4] ** 2 + features[a, 5] ** 2)
    for axis in range(3, 6):
        features[a, axis] /= length
