"""Exact searches among points, in a complete binary tree of bounding boxes.

Node 1 is the root, and node i has the children 2i and 2i + 1. Each node halves its points across their longest side, so
the leaves share them out in equal runs. Distances are squared.
"""

from typing import Any, NamedTuple

import numpy as np

from pipeline.geometry.compiled import compiled, inline
from pipeline.records import Array

LEAF_POINTS = 12  # at least, and under twice as many
MAX_DEPTH = 64
SCATTER = 2654435761  # its multiples pick pivots that no order of the points favours


class BoxTree(NamedTuple):
    points: Array  # (n,) their indices, leaf by leaf
    xyz: Array  # (n, 3) float32, in that order
    boxes: Array  # (2 * leaves, 2, 3) each node's lowest and highest corner


def box_tree(xyz: Array) -> BoxTree:
    leaves = 1 << (max(1, len(xyz) // LEAF_POINTS).bit_length() - 1)
    tree = BoxTree(np.arange(len(xyz)), np.array(xyz, np.float32, order="C"), np.empty((2 * leaves, 2, 3), np.float32))
    _split(*tree)
    return tree


def nearest(tree: BoxTree, queries: Array, k: int, ball: float = 0) -> tuple[Array, Array]:
    """(m, k) points with the lowest keys for each query, in order, and those keys; infinite where points run out.

    A point's key is its distance. If `ball` is over 0, only the points nearer than it count, and the key is the index.
    """
    found = np.zeros((len(queries), k), np.int64)
    keys = np.full(found.shape, np.inf, np.float32)
    _search(*tree, queries, np.float32(ball), found, keys)
    return found, keys


@inline
def _span(node: int, level: int, count: int) -> tuple[int, int]:
    """The first row of a node's points, and the row after them. `level` is the number of nodes at its depth."""
    return (node - level) * count // level, (node - level + 1) * count // level


@inline
def _to_point(xyz: Array, row: int, place: tuple[float, ...]) -> float:
    x, y, z = xyz[row, 0] - place[0], xyz[row, 1] - place[1], xyz[row, 2] - place[2]
    return x * x + y * y + z * z


@inline
def _to_box(boxes: Array, node: int, place: tuple[float, ...]) -> float:
    node = np.uint64(node)  # type: ignore[assignment]
    x = min(max(place[0], boxes[node, 0, 0]), boxes[node, 1, 0]) - place[0]
    y = min(max(place[1], boxes[node, 0, 1]), boxes[node, 1, 1]) - place[1]
    z = min(max(place[2], boxes[node, 0, 2]), boxes[node, 1, 2]) - place[2]
    return x * x + y * y + z * z


@compiled
def _split(points: Array, xyz: Array, boxes: Array) -> None:
    level = 1
    for node in range(1, len(boxes)):
        level *= 1 + (node == 2 * level)
        first, end = _span(node, level, len(xyz))
        low = high = xyz[first, 0], xyz[first, 1], xyz[first, 2]
        for x, y, z in xyz[first:end]:
            low = min(low[0], x), min(low[1], y), min(low[2], z)
            high = max(high[0], x), max(high[1], y), max(high[2], z)
        longest = 0
        for axis in range(3):
            boxes[node, 0, axis], boxes[node, 1, axis] = low[axis], high[axis]
            longest = axis if high[axis] - low[axis] > high[longest] - low[longest] else longest
        if 2 * node < len(boxes):
            _select(points, xyz, longest, first, _span(2 * node, 2 * level, len(xyz))[1], end)


@compiled
def _select(points: Array, xyz: Array, axis: int, first: int, middle: int, end: int) -> None:
    """Quickselect: along the axis, no row before `middle` lies beyond one after it."""
    while first < middle < end:
        pivot = xyz[first + (first + end) * SCATTER % (end - first), axis]
        border = _move_below(points, xyz, axis, pivot, first, end)
        if border == first:  # the pivot is the lowest, and a wall may have many such points
            border = _move_below(points, xyz, axis, np.nextafter(pivot, np.float32(np.inf)), first, end)
            first = max(border, first + 1)
        elif border < middle:
            first = border
        else:
            end = border


@inline
def _move_below(points: Array, xyz: Array, axis: int, pivot: Any, first: int, end: int) -> int:
    """Brings the rows below the pivot to the front, and says where they end. Swapping every row beats a branch."""
    border = np.uint64(first)
    for row in range(np.uint64(first), np.uint64(end)):
        is_below = xyz[row, axis] < pivot
        points[row], points[border] = points[border], points[row]
        for each in range(3):
            xyz[row, each], xyz[border, each] = xyz[border, each], xyz[row, each]
        border += np.uint64(is_below)
    return np.int64(border)  # type: ignore[return-value]


@compiled
def _search(points: Array, xyz: Array, boxes: Array, queries: Array, ball: float, found: Array, keys: Array) -> None:
    leaves = len(boxes) // 2
    last = found.shape[1] - 1
    stack = np.empty(MAX_DEPTH, np.int64)  # nodes to come back to
    gaps = np.empty(MAX_DEPTH, np.float32)  # and how far each is
    for query in range(len(queries)):
        place = queries[query, 0], queries[query, 1], queries[query, 2]
        stack[0], gaps[0] = 1, 0
        waiting = 1
        while waiting:
            waiting -= 1
            node, gap = stack[waiting], gaps[waiting]
            reach = ball if ball else keys[query, last]
            while node < leaves and gap < reach:
                left, right = _to_box(boxes, 2 * node, place), _to_box(boxes, 2 * node + 1, place)
                node, gap = 2 * node + (right < left), min(left, right)
                stack[waiting], gaps[waiting] = node ^ 1, max(left, right)
                waiting += 1
            if gap >= reach:
                continue
            first, end = _span(node, leaves, len(xyz))
            for row in range(np.uint64(first), np.uint64(end)):
                distance = _to_point(xyz, row, place)
                key: Any = np.float32(points[row]) if ball else distance
                if distance < reach and key < keys[query, last]:
                    _insert(found, keys, query, points[row], key)


@inline
def _insert(found: Array, keys: Array, query: int, point: int, key: float) -> None:
    one = np.uint64(1)  # unsigned indices need no check for a negative one
    row, at = np.uint64(query), np.uint64(found.shape[1]) - one
    while at and keys[row, at - one] > key:
        keys[row, at] = keys[row, at - one]
        found[row, at] = found[row, at - one]
        at -= one
    keys[row, at] = key
    found[row, at] = point


@compiled
def sample_farthest(points: Array, xyz: Array, boxes: Array, chosen: Array) -> None:
    """Fills `chosen` with point 0, and then always the point farthest from all before it.

    Each node knows its farthest point. A new choice changes only the boxes that are nearer to it than that point is.
    """
    leaves = len(boxes) // 2
    gap = np.full(len(xyz), np.inf, np.float32)  # from each row to the nearest chosen point
    farthest = np.zeros(len(boxes), np.int64)  # each node's row with the widest gap
    widest = np.full(len(boxes), np.inf, np.float32)
    reached = np.empty(len(boxes), np.int64)  # parents before their children
    farthest[1] = points.argmin()
    for turn in range(len(chosen)):
        latest = farthest[1]
        chosen[turn] = points[latest]
        place = xyz[latest, 0], xyz[latest, 1], xyz[latest, 2]

        reached[0] = 1
        count = 1
        opened = 0
        while opened < count and reached[opened] < leaves:
            for child in range(2 * reached[opened], 2 * reached[opened] + 2):
                reached[count] = child
                count += _to_box(boxes, child, place) < widest[child]
            opened += 1

        for node in reached[:count][::-1]:
            if node < leaves:
                left, right = farthest[2 * node], farthest[2 * node + 1]
                best = right if _is_farther(right, left, gap, points) else left
            else:
                best = -1
                first, end = _span(node, leaves, len(xyz))
                for row in range(first, end):
                    gap[row] = min(gap[row], _to_point(xyz, row, place))
                    best = row if best < 0 or _is_farther(row, best, gap, points) else best
            farthest[node] = best
            widest[node] = gap[best]


@inline
def _is_farther(row: int, other: int, gap: Array, points: Array) -> bool:
    """The lower index wins a tie."""
    return gap[row] > gap[other] or (gap[row] == gap[other] and points[row] < points[other])
