"""Neighbour search and pooling for EdgeConv on the CPU."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pipeline.geometry.compiled import inline
from pipeline.ops.cpu.lanes import LANES, at_least, kernel, load, maximum, raw, read, splat, store
from pipeline.records import Array

CHANNEL_TILE = 32  # threads scatter into separate channels, so they never meet
ROW_CHUNKS = 8  # each with its own scratch arrays
MAXIMA_PER_NEIGHBOUR = 2
FAR = 3e38  # below any score
ONE = np.uint64(1)  # unsigned indices need no check for a negative one


def top_indices(scores: Tensor, k: int) -> Tensor:
    """The columns of each row's k largest scores, best first."""
    out = torch.empty(len(scores), k, dtype=torch.int64)
    _top_indices(raw(scores.contiguous()), raw(out))
    return out


class MaxAndSum(torch.autograd.Function):
    """The maximum and the sum of `values` (n, C) over each row of `neighbours` (n, k), in one pass."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        largest = torch.empty_like(values)
        total = torch.empty_like(values)
        winner = torch.empty_like(values, dtype=torch.int32)
        _pool(raw(values), raw(neighbours), raw(largest), raw(total), raw(winner))
        ctx.save_for_backward(neighbours, winner)
        return largest, total

    @staticmethod
    def backward(ctx: Any, d_largest: Tensor, d_total: Tensor) -> tuple[Tensor, None]:
        d_values = torch.zeros(d_total.shape)
        _unpool(*map(raw, (*ctx.saved_tensors, d_largest.contiguous(), d_total.contiguous(), d_values)))
        return d_values, None


@kernel
def _top_indices(scores: Array, out: Array) -> None:
    """Only the few scores that reach a floor go through the insertion sort."""
    k = out.shape[1]
    columns = scores.shape[1]
    for chunk in prange(ROW_CHUNKS):
        maxima = np.empty(LANES * -(-MAXIMA_PER_NEIGHBOUR * k // LANES), np.float32)
        candidates = np.empty(columns + 1, np.uint32)
        best = np.empty(k, np.float32)
        for index in range(chunk * len(scores) // ROW_CHUNKS, (chunk + 1) * len(scores) // ROW_CHUNKS):
            floor = _floor_under_top(scores, index, k, maxima)
            count = 0
            for column in range(columns):
                candidates[np.uint64(count)] = column
                count += not scores[index, column] < floor

            filled = 0
            for candidate in range(count):
                score = scores[index, candidates[candidate]]
                if filled < k or score > best[k - 1]:
                    place = np.uint64(min(filled, k - 1))
                    while place and best[place - ONE] < score:
                        best[place], out[index, place] = best[place - ONE], out[index, place - ONE]
                        place -= ONE
                    best[place], out[index, place] = score, candidates[candidate]
                    filled += 1


@inline
def _floor_under_top(scores: Array, row: int, k: int, maxima: Array) -> Any:
    """The k-th largest of the row's strided maxima. Counting has no branch to guess wrongly, as sorting would."""
    columns = scores.shape[1]
    stride = len(maxima)
    if columns < stride:
        return np.float32(-np.inf)
    for lane in range(0, stride, LANES):
        largest = splat(-np.inf)
        for first in range(row * columns + lane, (row + 1) * columns - LANES + 1, stride):
            largest = maximum(load(scores, first), largest)
        store(maxima, lane, largest)
    floors = splat(-np.inf)
    for lane in range(0, stride, LANES):
        own = load(maxima, lane)
        reached = splat(0.0)
        for other in range(stride):
            reached = reached + at_least(splat(read(maxima, other)), own)
        floors = maximum(own - splat(FAR) * at_least(splat(k - 1), reached), floors)
    store(maxima, 0, floors)
    return maxima[:LANES].max()


@kernel
def _pool(values: Array, neighbours: Array, largest: Array, total: Array, winner: Array) -> None:
    for point in prange(len(neighbours)):
        top = largest[point]
        summed = total[point]
        source = winner[point]
        for channel in range(len(top)):
            top[channel] = -np.inf
            summed[channel] = 0
            source[channel] = neighbours[point, 0]
        for other in neighbours[point]:
            row = values[other]
            for channel in range(len(row)):
                value = row[channel]
                before = top[channel]
                earlier = source[channel]
                summed[channel] += value
                top[channel] = value if value > before else before
                source[channel] = np.int32(other) if value > before else earlier


@kernel
def _unpool(neighbours: Array, winner: Array, d_largest: Array, d_total: Array, d_values: Array) -> None:
    channels = d_values.shape[1]
    for tile in prange(-(-channels // CHANNEL_TILE)):
        first = tile * CHANNEL_TILE
        last = min(first + CHANNEL_TILE, channels)
        for point in range(len(neighbours)):
            shared = d_total[point, first:last]
            for other in neighbours[point]:
                row = d_values[other, first:last]
                for channel in range(len(row)):
                    row[channel] += shared[channel]
            for channel in range(first, last):
                d_values[winner[point, channel], channel] += d_largest[point, channel]
