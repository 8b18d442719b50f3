"""Cutting a scene into lists of point indices that fit in memory."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from pipeline.records import Array
from pipeline.records.scans import Blocks
from pipeline.settings.preparation import BlockSettings

CORE_SHARE = 0.6  # of a chunk's budget; the rest is context around the core


def make_blocks(xyz: Array, settings: BlockSettings) -> Blocks:
    if settings.shape == "cubes":
        return _cubes(xyz, settings.size, settings.stride)
    everything = np.arange(len(xyz), dtype=np.int32)
    if len(xyz) <= settings.max_points:
        return Blocks(np.array([0, len(xyz)]), everything, np.ones(len(xyz), bool))
    chunks = list(_chunks(xyz, everything, everything[:0], settings.max_points))
    start = np.cumsum([0, *(len(core) + len(context) for core, context in chunks)])
    flags = [np.arange(len(core) + len(context)) < len(core) for core, context in chunks]
    return Blocks(start, np.concatenate(list(itertools.chain(*chunks))), np.concatenate(flags))


def _chunks(xyz: Array, core: Array, around: Array, budget: int) -> Iterator[tuple[Array, Array]]:
    """Split along the longest axis until the core fits, then fill the budget with the points nearest to it."""
    inside = xyz[core]
    low, high = inside.min(0), inside.max(0)
    parts = math.ceil(len(core) / (CORE_SHARE * budget))
    spare = budget - len(core) if parts == 1 else len(core)
    if len(around) > spare:
        outside = xyz[around]
        distances = np.square(outside - outside.clip(low, high)).sum(1)
        around = around[np.argpartition(distances, spare)[:spare]]
    if parts == 1:
        yield np.sort(core), np.sort(around)
        return
    cut = len(core) * (parts // 2) // parts
    halves = np.split(core[np.argpartition(inside[:, (high - low).argmax()], cut)], [cut])
    for half, other in halves, halves[::-1]:
        yield from _chunks(xyz, half, np.concatenate([other, around]), budget)


def _cubes(xyz: Array, size: float, stride: float) -> Blocks:
    """Overlapping cubes, as few along each axis as reach the far end."""
    local = xyz.astype(np.float64) - xyz.min(0)
    counts = np.maximum(np.ceil((local.max(0) - size) / stride), 0).astype(np.int64) + 1
    last = np.minimum(local // stride, counts - 1).astype(np.int64)
    cubes = []
    members = []
    for back in itertools.product(range(math.ceil(size / stride)), repeat=3):
        cell = last - back
        inside = np.flatnonzero(((cell >= 0) & ((local - cell * stride < size) | (cell == last))).all(1))
        cubes.append(np.ravel_multi_index(tuple(cell[inside].T), tuple(counts)))
        members.append(inside.astype(np.int32))
    cube = np.concatenate(cubes)
    start = np.cumsum([0, *np.unique(cube, return_counts=True)[1]])
    return Blocks(start, np.concatenate(members)[np.argsort(cube, kind="stable")], np.ones(len(cube), bool))
