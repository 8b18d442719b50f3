"""Grouping points into objects by their predicted centres and embeddings (CLIP-cRSE, section 3.5).

Neighbours merge, closest first, while the means of their two clusters agree; comparing means keeps a chain of
border points from joining two objects that touch. Several tolerances give rival masks, and NMS keeps the best.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pipeline.geometry.compiled import compiled
from pipeline.geometry.graphs import connected, near_pairs, root_of
from pipeline.geometry.sampling import one_per_cell
from pipeline.inference.voting import Votes
from pipeline.records import Array
from pipeline.settings.schema import GroupingSettings

TOLERANCES = (0.6, 0.75, 0.9, 1.1, 1.35, 1.7)
# Two parts of one object predict centres much closer together than they are themselves; two objects do not. So centres
# may also differ by this share of the parts' distance beyond NEAR, which keeps large objects whole.
SLACK = 0.7
NEAR = 2.0  # radii; this close, offsets are accurate, and slack would join small objects that touch
EMBEDDING_TOLERANCE = 0.7
SMALL_MASKS = 6  # a mask of this many times `min_points` has its score halved, as small ones are often scraps


@dataclass(frozen=True)
class Objects:
    instance: Array  # (P,) int32: 0 for none, and otherwise numbered from the best score down
    label: Array
    score: Array


def group_objects(
    xyz: Array, votes: Votes, has_objects: Array, settings: GroupingSettings, voxel_size: float, threads: int = 1
) -> Objects:
    objectness = has_objects[votes.ranked[:, 0]] if votes.cues is None else votes.cues[:, -1]
    chosen = np.flatnonzero(objectness > settings.objectness)
    instance = np.zeros(len(xyz), np.int32)
    if len(chosen) < 2 or not has_objects.any():
        return Objects(instance, np.zeros(0, np.int32), np.zeros(0, np.float32))

    # The points of one voxel move as one node.
    first, node = one_per_cell(xyz[chosen], voxel_size)
    head, weight, radius = chosen[first], np.bincount(node), settings.radius * voxel_size
    if votes.cues is None:  # with no instance head, an object is a connected stretch of one class
        partitions = [connected(near_pairs(xyz[head], radius), votes.ranked[head, 0])]
    else:
        partitions = _clustered(
            xyz[head], votes.cues[head], votes.block[head], weight, radius, settings.min_points, threads
        )

    evidence = (votes.probability[chosen] * has_objects[votes.ranked[chosen]] * objectness[chosen, None]).ravel()
    by_node = sparse.csr_array(
        (evidence, (node.repeat(3), votes.ranked[chosen].ravel())), (len(head), len(has_objects))
    )
    masks = _masks(partitions, weight, settings.min_points)
    size = masks @ weight
    by_class = (masks @ by_node).toarray() / size[:, None]
    score = by_class.max(1) * _stability(masks, weight) / len(partitions)
    score *= size / (size + SMALL_MASKS * settings.min_points)
    number, kept = _suppress(masks, score, weight, settings)
    instance[chosen] = number[node]
    return Objects(instance, by_class[kept].argmax(1).astype(np.int32), score[kept].astype(np.float32))


def _clustered(
    xyz: Array, cues: Array, block: Array, weight: Array, radius: float, min_points: int, threads: int
) -> list[Array]:
    centre = xyz + cues[:, :3]
    features = np.concatenate([centre / radius, cues[:, 3:-1] / EMBEDDING_TOLERANCE], 1)
    means = np.concatenate([xyz / radius, features], 1, dtype=np.float32)
    with ThreadPoolExecutor(threads) as pool:
        edges = np.concatenate(list(pool.map(near_pairs, (xyz, centre), (radius, radius)))).astype(np.int32)
        edges = edges.take(np.argsort(_edge_ranks(edges, means, block), kind="stable"), 0)
        return list(
            pool.map(lambda each: _merge(edges, means.copy(), weight.copy(), block, each, min_points), TOLERANCES)
        )


@compiled
def _edge_ranks(edges: Array, means: Array, block: Array) -> Array:
    """16 bits, which NumPy sorts by radix. Edges between blocks come last, when each side is already whole."""
    ranks = np.empty(len(edges), np.uint16)
    for edge, (a, b) in enumerate(edges):
        gap = np.sqrt(_squared_gap(means, a, b, 3, means.shape[1]))
        ranks[edge] = 32767 * gap / (gap + 1) + 32768 * (block[a] != block[b])
    return ranks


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


def _stability(masks: sparse.csr_array, weight: Array) -> Array:
    """About how many of the tolerances find each mask."""
    size, shared = masks @ weight, ((masks * weight) @ masks.T).tocoo()
    iou = shared.data / (size[shared.row] + size[shared.col] - shared.data)
    return np.bincount(shared.row, iou**2, len(size))


def _suppress(
    masks: sparse.csr_array, score: Array, weight: Array, settings: GroupingSettings
) -> tuple[Array, list[int]]:
    """Mask NMS. Returns each node's object, and the masks that were kept; a node goes to the best mask that has it."""
    number, kept, sizes = np.zeros(len(weight), np.int32), list[int](), masks @ weight
    for mask in np.argsort(-score, kind="stable")[: np.count_nonzero(score)]:
        members = masks.indices[masks.indptr[mask] : masks.indptr[mask + 1]]
        free, *shared = np.bincount(number[members], weight[members], len(kept) + 1)
        if free >= settings.min_points and not (shared / (sizes[mask] + sizes[kept] - shared) > settings.nms_iou).any():
            kept.append(mask)
            number[members[number[members] == 0]] = len(kept)
    return number, kept
