"""Superpoints: small patches of one slope and one colour, which seldom cross from an object to the next."""

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.graphs import root_of
from pipeline.records import Array

# In units of what may differ within a patch.
BEND = 0.45  # radians
COLOUR = 0.22  # of the range
MOST_POINTS = 120
FEWEST_POINTS = 12


def find_superpoints(xyz: Array, normal: Array, rgb: Array, pairs: Array, spacing: float) -> Array:
    """(P,) numbers from 0. `pairs` joins near points, which lie about `spacing` apart. Normals have either sign."""
    traits = np.concatenate([xyz / (1.5 * spacing), normal, rgb * np.float32(1 / (255 * COLOUR))], 1, dtype=np.float32)
    ordered = pairs[np.argsort(_pair_gaps(traits, pairs), kind="stable")]
    return np.unique(_grow(traits, ordered), return_inverse=True)[1].astype(np.int32)


@compiled
def _gap(traits: Array, a: int, b: int) -> tuple[float, float]:
    """How far two patches are from being one, squared; and the cosine of their normals."""
    cosine = step = colour = 0.0
    for axis in range(3):
        cosine += traits[a, 3 + axis] * traits[b, 3 + axis]
        step += traits[a, 3 + axis] * (traits[b, axis] - traits[a, axis])
        colour += (traits[a, 6 + axis] - traits[b, 6 + axis]) ** 2
    return 2 * (1 - abs(cosine)) / BEND**2 + step**2 + colour, cosine


@compiled
def _pair_gaps(traits: Array, pairs: Array) -> Array:
    gaps = np.empty(len(pairs), np.uint16)  # which NumPy sorts by radix
    for pair in range(len(pairs)):
        gaps[pair] = min(4096 * np.sqrt(_gap(traits, pairs[pair, 0], pairs[pair, 1])[0]), 65535)
    return gaps


@compiled
def _grow(traits: Array, pairs: Array) -> Array:
    """Join the most alike neighbours first, while their patches' means agree. A second walk hands on the scraps."""
    parent, size = np.arange(len(traits)), np.ones(len(traits), np.int32)
    for scraps in (False, True):
        for pair in range(len(pairs)):
            a, b = root_of(parent, pairs[pair, 0]), root_of(parent, pairs[pair, 1])
            if size[a] < size[b]:
                a, b = b, a
            if a == b or (size[b] >= FEWEST_POINTS if scraps else size[a] + size[b] > MOST_POINTS):
                continue
            gap, cosine = _gap(traits, a, b)
            if scraps or gap < 1:
                share = size[b] / (size[a] + size[b])
                for axis in range(9):
                    other = -traits[b, axis] if 3 <= axis < 6 and cosine < 0 else traits[b, axis]
                    traits[a, axis] += (other - traits[a, axis]) * share
                length = np.sqrt(traits[a, 3] ** 2 + traits[a, 4] ** 2 + traits[a, 5] ** 2)
                for axis in range(3, 6):
                    traits[a, axis] /= length
                parent[b], size[a] = a, size[a] + size[b]
    return np.array([root_of(parent, node) for node in range(len(parent))])
