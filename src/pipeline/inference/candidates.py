"""Rival masks from each point's predicted centre and embedding (CLIP-cRSE, section 3.5).

Neighbours merge, closest first, while the means of their two clusters agree; comparing means keeps a chain of
border points from joining two objects that touch. Each tolerance gives one partition of the points.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pipeline.geometry.compiled import compiled
from pipeline.geometry.graphs import connected, near_pairs, root_of
from pipeline.geometry.sampling import one_per_cell
from pipeline.inference.voting import RANKS, Votes
from pipeline.records import Array
from pipeline.settings.models import GroupingSettings

TOLERANCES = (0.6, 0.75, 0.9, 1.1, 1.35, 1.7)
# Two parts of one object predict centres much closer together than they are themselves; two objects do not. So centres
# may also differ by this share of the parts' distance beyond NEAR, which keeps large objects whole.
SLACK = 0.7
NEAR = 2.0  # radii; this close, offsets are accurate, and slack would join small objects that touch
EMBEDDING_TOLERANCE = 0.7


@dataclass(frozen=True)
class Candidates:
    """M masks over nodes. A node is the points of one voxel that belong to some object."""

    chosen: Array  # those points
    node: Array  # of each of them
    weight: Array  # (nodes,) points
    traits: Array  # (nodes, 6 + E): position, predicted centre and embedding, in units of what may differ
    touching: Array  # (pairs, 2) nodes
    masks: sparse.csr_array  # (M, nodes) ones
    by_class: Array  # (M, K) mean probability of being an object of each class
    stability: Array  # (M,) about the share of the partitions that find it

    @property
    def size(self) -> Array:
        return self.masks @ self.weight


def find_candidates(
    xyz: Array, votes: Votes, has_objects: Array, settings: GroupingSettings, voxel_size: float, threads: int = 1
) -> Candidates | None:
    objectness = has_objects[votes.ranked[:, 0]] if votes.cues is None else votes.cues[:, -1]
    chosen = np.flatnonzero(objectness > settings.objectness)
    if len(chosen) < 2 or not has_objects.any():
        return None
    first, node = one_per_cell(xyz[chosen], voxel_size)
    head, weight, radius = chosen[first], np.bincount(node), settings.radius * voxel_size
    if votes.cues is None:  # with no instance head, an object is a connected stretch of one class
        traits = xyz[head] / radius
        touching = near_pairs(traits, 1)
        partitions = [connected(touching, votes.ranked[head, 0])]
    else:
        offset, embedding = votes.cues[head, :3], votes.cues[head, 3:-1]
        parts = xyz[head] / radius, (xyz[head] + offset) / radius, embedding / EMBEDDING_TOLERANCE
        traits = np.concatenate(parts, 1, dtype=np.float32)
        touching, partitions = _clustered(traits, votes.block[head], weight, settings.min_points, threads)
    if votes.superpoint is not None:
        partitions = [_by_majority(each, votes.superpoint[head], weight) for each in partitions]

    masks = _masks(partitions, weight, settings.min_points)
    evidence = (votes.probability[chosen] * has_objects[votes.ranked[chosen]] * objectness[chosen, None]).ravel()
    by_node = sparse.csr_array(
        (evidence, (node.repeat(RANKS), votes.ranked[chosen].ravel())), (len(head), len(has_objects))
    )
    by_class = (masks @ by_node).toarray() / (masks @ weight)[:, None]
    stability = _rivals_agreeing(masks, weight) / len(partitions)
    return Candidates(chosen, node, weight, traits, touching, masks, by_class, stability) if len(by_class) else None


def _clustered(traits: Array, block: Array, weight: Array, min_points: int, threads: int) -> tuple[Array, list[Array]]:
    """The pairs that touch, and the partitions. Nodes are also linked where their predicted centres lie."""

    def merged(tolerance: float) -> Array:
        return _merge(edges, traits.copy(), weight.copy(), block, tolerance, min_points)

    with ThreadPoolExecutor(threads) as pool:
        touching, meeting = pool.map(near_pairs, (traits[:, :3], traits[:, 3:6]), (1, 1))
        edges = np.concatenate([touching, meeting], dtype=np.int32)
        edges = edges.take(np.argsort(_edge_ranks(edges, traits, block), kind="stable"), 0)
        return touching, list(pool.map(merged, TOLERANCES))


def _by_majority(cluster: Array, superpoint: Array, weight: Array) -> Array:
    """Each superpoint goes whole to the cluster that has most of it."""
    pairs, index = np.unique(superpoint.astype(np.int64) << 32 | cluster, return_inverse=True)
    pairs = pairs[np.argsort(np.bincount(index, weight), kind="stable")]
    winner = np.zeros(superpoint.max() + 1, np.int64)
    winner[pairs >> 32] = pairs & 0xFFFFFFFF  # the largest share is written last
    return winner[superpoint]


def _edge_ranks(edges: Array, traits: Array, block: Array) -> Array:
    """16 bits, which NumPy sorts by radix. Edges between blocks come last, when each side is already whole."""
    gap = cue_gaps(edges, traits)
    return (32767 * gap / (gap + 1)).astype(np.uint16) | (block[edges[:, 0]] != block[edges[:, 1]]) * np.uint16(32768)


@compiled
def cue_gaps(pairs: Array, traits: Array) -> Array:
    """How far apart each pair's predicted centres and embeddings lie."""
    gaps = np.empty(len(pairs))
    for pair, (a, b) in enumerate(pairs):
        gaps[pair] = np.sqrt(_squared_gap(traits, a, b, 3, traits.shape[1]))
    return gaps


@compiled
def _squared_gap(means: Array, a: int, b: int, first: int, last: int) -> float:
    total = 0.0
    for axis in range(first, last):
        total += (means[a, axis] - means[b, axis]) ** 2
    return total


@compiled
def _merge(edges: Array, means: Array, size: Array, block: Array, tolerance: float, min_points: int) -> Array:
    """`means` holds each cluster's position, predicted centre and embedding, in units of what may differ.

    Means move as clusters grow, so the edges are walked twice. A third walk hands each scrap to a neighbour.
    """
    parent = np.arange(len(means))
    edges, apart_still = edges.copy(), len(edges)
    for walk in range(3):
        count, apart_still = apart_still, 0
        for edge in range(count):
            a, b = root_of(parent, edges[edge, 0]), root_of(parent, edges[edge, 1])
            if a == b:
                continue
            if size[a] < size[b]:
                a, b = b, a
            compared = means.shape[1] if block[a] == block[b] else 6
            allowed = 1 + (SLACK * max(0.0, np.sqrt(_squared_gap(means, a, b, 0, 3)) - NEAR)) ** 2
            apart = _squared_gap(means, a, b, 3, 6) / allowed + _squared_gap(means, a, b, 6, compared)
            if apart < tolerance**2 or (walk == 2 and size[b] < min_points):
                for axis in range(compared):
                    means[a, axis] += (means[b, axis] - means[a, axis]) * size[b] / (size[a] + size[b])
                parent[b], size[a] = a, size[a] + size[b]
            else:
                edges[apart_still, 0], edges[apart_still, 1] = edges[edge, 0], edges[edge, 1]
                apart_still += 1
    return np.array([root_of(parent, node) for node in range(len(parent))])


def _masks(partitions: list[Array], weight: Array, min_points: int) -> sparse.csr_array:
    """(masks, nodes): every cluster that is large enough."""
    nodes = np.arange(len(weight))
    masks = sparse.vstack([sparse.csr_array((np.ones(len(nodes)), (part, nodes))) for part in partitions], "csr")
    return masks[masks @ weight >= min_points]


def _rivals_agreeing(masks: sparse.csr_array, weight: Array) -> Array:
    """About how many masks, with itself, equal each one."""
    size, shared = masks @ weight, ((masks * weight) @ masks.T).tocoo()
    iou = shared.data / (size[shared.row] + size[shared.col] - shared.data)
    return np.bincount(shared.row, iou**2, len(size))
