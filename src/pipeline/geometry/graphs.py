"""Graphs of near points, and their components."""

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.geometry.neighbours import tree_of
from pipeline.records import Array

NEIGHBOURS = 8


def near_pairs(positions: Array, reach: float) -> Array:
    """(E, 2): each point with its few nearest neighbours within `reach`."""
    near = tree_of(positions).query(positions, range(2, NEIGHBOURS + 2), distance_upper_bound=reach)[1]
    source, rank = np.nonzero(near < len(positions))
    return np.stack([source, near[source, rank]], 1)


@compiled
def root_of(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@compiled
def connected(edges: Array, label: Array) -> Array:
    """For each node, the lowest node that it reaches through edges whose ends have equal labels."""
    parent = np.arange(len(label))
    for a, b in edges:
        if label[a] == label[b]:
            a, b = root_of(parent, a), root_of(parent, b)
            parent[max(a, b)] = min(a, b)
    return np.array([root_of(parent, node) for node in range(len(parent))])
