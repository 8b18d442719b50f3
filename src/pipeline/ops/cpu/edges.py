"""Neighbour search and pooling for EdgeConv on the CPU."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pipeline.ops.cpu.lanes import kernel, raw
from pipeline.records import Array

CHANNEL_TILE = 32  # threads scatter into separate channels, so they never meet


def top_indices(scores: Tensor, k: int) -> Tensor:
    """The columns of each row's k largest scores, best first."""
    out = torch.empty(len(scores), k, dtype=torch.int64)
    _top_indices(raw(scores), raw(out))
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
    """The smallest of k strided maxima is a floor under the top k, so few scores reach the insertion sort."""
    k = out.shape[1]
    columns = scores.shape[1]
    for index in prange(len(scores)):
        row = scores[index]
        top = out[index]
        best = row[:k].copy()
        for first in range(k, columns - k + 1, k):
            run = row[first : first + k]
            for lane in range(k):
                best[lane] = run[lane] if run[lane] > best[lane] else best[lane]
        floor = best.min()

        count = 0
        candidates = np.empty(columns + 1, np.int32)
        for column in range(columns):
            candidates[np.uint64(count)] = column
            count += not row[column] < floor

        top[:] = 0
        best[:] = -np.inf
        for column in candidates[:count]:
            score = row[column]
            place = k - 1
            if score > best[place]:
                while place > 0 and best[place - 1] < score:
                    best[place], top[place] = best[place - 1], top[place - 1]
                    place -= 1
                best[place], top[place] = score, column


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
