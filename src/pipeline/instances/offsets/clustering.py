"""Agglomerative clustering of nodes by their predicted centres and embeddings.

Neighbours merge, closest first, while the means of their two clusters agree. Comparing means keeps a chain of
border points from joining two objects that touch. Each tolerance gives one partition of the nodes.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.graphs import near_pairs, root_of
from pipeline.records import Array

TOLERANCES = (0.6, 0.75, 0.9, 1.1, 1.35, 1.7)  # distances between two clusters' mean descriptors
EMBEDDING_UNIT = 0.7  # the distance between embeddings that counts as much as one grouping radius between centres
# Two parts of one object predict centres much closer together than they are themselves; two objects do not. So centres
# may also differ by this share of the parts' distance beyond NEAR, which keeps large objects whole.
SLACK = 0.7
NEAR = 2.0  # grouping radii; this close, offsets are accurate, and slack would join small objects that touch
MERGING_SWEEPS = 2  # over the edges, since means move as clusters grow; one more then absorbs the scraps

# A node's descriptor is its position, its predicted centre and its embedding. They begin at these columns.
POSITION = 0
CENTRE = 3
EMBEDDING = 6


@dataclass(frozen=True)
class Clustering:
    descriptors: Array  # (nodes, 6 + E), from `describe`
    touching: Array  # (pairs, 2) nodes that lie within a grouping radius
    partitions: list[Array]  # each node's cluster, for each tolerance


def describe(xyz: Array, offset: Array, embedding: Array, radius: float) -> Array:
    """Descriptors, in units of what may differ within an object. `radius` is in metres."""
    parts = xyz / radius, (xyz + offset) / radius, embedding / EMBEDDING_UNIT
    return np.concatenate(parts, 1, dtype=np.float32)


def cluster(descriptors: Array, block: Array, size: Array, min_points: int, threads: int) -> Clustering:
    """Nodes are linked both where they lie and where their centres do. Embeddings compare only within a `block`."""

    def merged(tolerance: float) -> Array:
        return _merge(edges.copy(), descriptors.copy(), size.copy(), block, tolerance, min_points)

    places = descriptors[:, POSITION:CENTRE], descriptors[:, CENTRE:EMBEDDING]
    with ThreadPoolExecutor(threads) as pool:
        touching, meeting = pool.map(lambda xyz: near_pairs(xyz, 1), places)
        edges = _closest_first(np.concatenate([touching, meeting], dtype=np.int32), descriptors, block)
        return Clustering(descriptors, touching, list(pool.map(merged, TOLERANCES)))


def _closest_first(edges: Array, descriptors: Array, block: Array) -> Array:
    """By 16 bits, which NumPy sorts by radix. Edges between blocks come last, when each side is already whole."""
    gap = cue_gaps(edges, descriptors)
    rank = ((2**15 - 1) * gap / (gap + 1)).astype(np.uint16)
    is_across = block[edges[:, 0]] != block[edges[:, 1]]
    return edges.take(np.argsort(rank | is_across * np.uint16(2**15), kind="stable"), 0)


@compiled
def cue_gaps(pairs: Array, descriptors: Array) -> Array:
    """How far apart each pair's predicted centres and embeddings lie."""
    gaps = np.empty(len(pairs))
    for pair, (a, b) in enumerate(pairs):
        gaps[pair] = np.sqrt(_squared_gap(descriptors, a, b, CENTRE, descriptors.shape[1]))
    return gaps


@compiled
def _squared_gap(means: Array, a: int, b: int, first: int, end: int) -> float:
    total = 0.0
    for column in range(first, end):
        total += (means[a, column] - means[b, column]) ** 2
    return total


@compiled
def _merge(edges: Array, means: Array, size: Array, block: Array, tolerance: float, min_points: int) -> Array:
    """Union-find that keeps each cluster's mean descriptor and size at its root. It overwrites all but `block`."""
    parent = np.arange(len(means))
    unmerged = len(edges)  # such edges move to the front, so that a later sweep visits no others
    for sweep in range(MERGING_SWEEPS + 1):
        count = unmerged
        unmerged = 0
        for edge in range(count):
            a = root_of(parent, edges[edge, 0])
            b = root_of(parent, edges[edge, 1])
            if a == b:
                continue
            if size[a] < size[b]:
                a, b = b, a
            end = means.shape[1] if block[a] == block[b] else EMBEDDING
            distance = np.sqrt(_squared_gap(means, a, b, POSITION, CENTRE))
            allowed = 1 + (SLACK * max(0.0, distance - NEAR)) ** 2
            gap = _squared_gap(means, a, b, CENTRE, EMBEDDING) / allowed + _squared_gap(means, a, b, EMBEDDING, end)
            is_scrap = sweep == MERGING_SWEEPS and size[b] < min_points
            if gap < tolerance**2 or is_scrap:
                for column in range(end):
                    means[a, column] += (means[b, column] - means[a, column]) * size[b] / (size[a] + size[b])
                parent[b] = a
                size[a] += size[b]
            else:
                edges[unmerged, 0] = edges[edge, 0]
                edges[unmerged, 1] = edges[edge, 1]
                unmerged += 1
    return np.array([root_of(parent, node) for node in range(len(parent))])
