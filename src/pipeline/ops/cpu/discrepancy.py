"""The cosine discrepancy on the CPU. It multiplies each pair once, and no padding, straight from the features' rows."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pipeline.geometry.compiled import inline
from pipeline.ops.cpu.lanes import LANES, kernel, load, raw, splat, store
from pipeline.records import Array

SIDE = 3  # tokens by tokens, whose sums fill the registers of AVX2
CHUNKS = 64  # of windows, taken in turn so that threads get equal work


def discrepancy(tokens: Tensor, sizes: Tensor, features: Tensor) -> Tensor:
    """Past a window's size it is zero. The features must be a whole number of lanes wide."""
    out = torch.zeros(*tokens.shape, tokens.shape[1])
    _discrepancy(raw(tokens.contiguous()), raw(sizes), raw(features.contiguous()), raw(out))
    return out


@kernel
def _discrepancy(tokens: Array, sizes: Array, features: Array, out: Array) -> None:
    width = tokens.shape[1]
    channels = features.shape[1]
    for chunk in prange(CHUNKS):
        rows = np.empty((width + SIDE, channels), np.float32)
        dots = np.empty((width + SIDE, width + SIDE, LANES), np.float32)
        lengths = np.empty(width, np.float32)
        for window in range(np.int64(chunk), len(sizes), CHUNKS):
            size = sizes[window]
            for i in range(size + -size % SIDE):  # the last token repeats, to fill a block
                start = np.int64(tokens[window, min(i, size - 1)]) * channels
                for at in range(0, channels, LANES):
                    store(rows, i * channels + at, load(features, start + at))
            for i in range(0, size, SIDE):
                for j in range(i, size, SIDE):
                    _multiply_block(rows, i, j, dots)

            for i in range(size):
                lengths[i] = np.sqrt(_total(dots, i, i))
            for i in range(size):
                for j in range(i, size):
                    scale = lengths[i] * lengths[j]
                    if scale > 0:
                        out[window, i, j] = out[window, j, i] = 1 - _total(dots, i, j) / (scale + np.float32(1e-6))


@inline
def _multiply_block(rows: Array, i: int, j: int, dots: Array) -> None:
    """The products of SIDE rows from `i` with SIDE rows from `j`, each still spread over the lanes."""
    channels = rows.shape[1]
    first = second = third = splat(0.0), splat(0.0), splat(0.0)
    for at in range(0, channels, LANES):
        here = j * channels + at
        others = load(rows, here), load(rows, here + channels), load(rows, here + 2 * channels)
        first = _with_products(first, load(rows, i * channels + at), others)
        second = _with_products(second, load(rows, (i + 1) * channels + at), others)
        third = _with_products(third, load(rows, (i + 2) * channels + at), others)
    for column in range(SIDE):
        place = (i * dots.shape[1] + j + column) * LANES
        store(dots, place, first[column])
        store(dots, place + dots.shape[1] * LANES, second[column])
        store(dots, place + 2 * dots.shape[1] * LANES, third[column])


@inline
def _with_products(sums: Any, row: Any, others: Any) -> Any:
    return sums[0] + row * others[0], sums[1] + row * others[1], sums[2] + row * others[2]


@inline
def _total(dots: Array, i: int, j: int) -> Any:
    total = np.float32(0)
    for lane in range(LANES):
        total += dots[i, j, lane]
    return total
