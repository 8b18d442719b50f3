"""Streaming window attention on the CPU.

The SIMD lanes hold eight heads, so a pair's table entry, and the sum into its gradient, is one contiguous access.
A window's tokens are first copied to scratch rows laid out as (token, channel, head).
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional as F

from pipeline.geometry.compiled import inline
from pipeline.ops.cpu.lanes import LANES, add_to, exp, kernel, load, maximum, raw, read, splat, store, write
from pipeline.ops.windows import BINS, LEVEL_BITS, LEVELS, SIGNALS, Windows
from pipeline.records import Array

KEY_TILE = 32
LOWEST_LOGIT = -1e30  # finite, so that a difference of two is a number
CHUNKS = 64  # fixed, so that sums do not depend on the number of threads
_COEFFICIENT = SIGNALS * BINS * LANES  # offset of the last row of a group's terms


def forward(qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
    count, _, heads, width = qkv.shape
    terms = _bias_terms(tables, penalty)
    out = qkv.new_empty(count, heads, width)
    softmax = torch.empty(count, len(terms), 2, LANES)  # the largest logit, and 1 / the sum of the weights
    _forward(raw(qkv), raw(terms), *_arrays(windows), raw(out), raw(softmax), (0,) * width)
    return out, softmax


def backward(
    grad: Tensor, qkv: Tensor, tables: Tensor, penalty: Tensor, out: Tensor, softmax: Tensor, windows: Windows
) -> tuple[Tensor, Tensor, Tensor]:
    heads, width = qkv.shape[2:]
    terms = _bias_terms(tables, penalty)
    d_qkv = torch.empty_like(qkv)
    d_terms = torch.zeros(CHUNKS, *terms.shape)
    saved = raw(out), raw(softmax)
    _backward(raw(qkv), raw(terms), *_arrays(windows), *saved, raw(grad), raw(d_qkv), raw(d_terms), (0,) * width)
    d_terms = d_terms.sum(0).transpose(0, 1).flatten(1)[:, :heads]
    return d_qkv, d_terms[:-1].reshape(tables.shape), -d_terms[-1]


def _bias_terms(tables: Tensor, penalty: Tensor) -> Tensor:
    """(groups of heads, SIGNALS * BINS + 1, LANES): the tables, then the discrepancy's coefficient."""
    terms = F.pad(torch.cat([tables.flatten(0, 1), -penalty[None]]), (0, -len(penalty) % LANES))
    return terms.unflatten(1, (-1, LANES)).transpose(0, 1).contiguous()


def _arrays(windows: Windows) -> tuple[Array, ...]:
    return raw(windows.tokens), raw(windows.sizes), raw(windows.levels), raw(windows.discrepancy)


@inline
def _gather(source: Array, offset: int, heads: int, width: int, scale: Any, rows: Array, token: int) -> None:
    for head in range(heads):
        for channel in range(width):
            value = read(source, offset + head * width + channel) * scale
            write(rows, (token * width + channel) * LANES + head, value)


@inline
def _scatter(rows: Array, token: int, scale: Any, target: Array, offset: int, heads: int, width: int) -> None:
    for head in range(heads):
        for channel in range(width):
            value = read(rows, (token * width + channel) * LANES + head) * scale
            write(target, offset + head * width + channel, value)


@inline
def _stage(
    qkv: Array, all_levels: Array, members: Array, group: int, width: int, q: Array, k: Array, v: Array, levels: Array
) -> None:
    """Copy one group of heads of a window's tokens to scratch rows, with the queries scaled."""
    stride = qkv.shape[2] * width
    heads = min(LANES, qkv.shape[2] - group * LANES)
    for i, token in enumerate(members):
        at = token * 3 * stride + group * LANES * width
        _gather(qkv, at, heads, width, np.float32(width**-0.5), q, i)
        _gather(qkv, at + stride, heads, width, np.float32(1), k, i)
        _gather(qkv, at + 2 * stride, heads, width, np.float32(1), v, i)
        for signal in range(SIGNALS):
            levels[i, signal] = all_levels[token, signal]


@inline
def _entry(levels: Array, i: int, j: int, signal: int) -> Any:
    """Offset of a pair's entry in a group's terms."""
    difference = np.int64(levels[np.uint64(i), signal]) - np.int64(levels[np.uint64(j), signal])
    return (signal * BINS + ((difference + LEVELS) >> LEVEL_BITS)) * LANES


@inline
def _dot(a: Array, i: int, b: Array, j: int, width: int) -> Any:
    total = splat(0.0)
    for channel in range(width):
        total = total + load(a, (i * width + channel) * LANES) * load(b, (j * width + channel) * LANES)
    return total


@inline
def _bias(terms: Array, base: int, levels: Array, i: int, j: int, discrepancy: Any) -> Any:
    total = load(terms, base + _COEFFICIENT) * discrepancy
    for signal in range(SIGNALS):
        total = total + load(terms, base + _entry(levels, i, j, signal))
    return total


@inline
def _weighted_sum(weights: Array, rows: Array, first: int, count: int, width: int, channel: int) -> Any:
    total = splat(0.0)
    for j in range(count):
        total = total + load(weights, j * LANES) * load(rows, ((first + j) * width + channel) * LANES)
    return total


@kernel
def _forward(
    qkv: Array,
    terms: Array,
    tokens: Array,
    sizes: Array,
    all_levels: Array,
    discrepancy: Array,
    out: Array,
    softmax: Array,
    channels: tuple[int, ...],
) -> None:
    """`channels` has one entry per channel of a head, which makes their number a compile-time constant."""
    all_heads = qkv.shape[2]
    capacity = tokens.shape[1]
    for chunk in prange(CHUNKS):
        width = len(channels)
        stride = all_heads * width
        rows = np.zeros((3, capacity * width * LANES), np.float32)
        q, k, v = rows[0], rows[1], rows[2]
        levels = np.empty((capacity, SIGNALS), np.uint8)
        weights = np.empty(KEY_TILE * LANES, np.float32)
        result = np.empty(width * LANES, np.float32)
        for window in range(chunk * len(sizes) // CHUNKS, (chunk + 1) * len(sizes) // CHUNKS):
            size = sizes[window]
            for group in range(len(terms)):
                heads = min(LANES, all_heads - group * LANES)
                base = group * (_COEFFICIENT + LANES)
                _stage(qkv, all_levels, tokens[window, :size], group, width, q, k, v, levels)
                for i in range(size):
                    peak = splat(LOWEST_LOGIT)
                    total = splat(0.0)
                    for channel in range(width):
                        store(result, channel * LANES, splat(0.0))
                    for first in range(0, size, KEY_TILE):
                        count = min(KEY_TILE, size - first)
                        previous = peak
                        for j in range(first, first + count):
                            pair_discrepancy = splat(read(discrepancy, (window * capacity + i) * capacity + j))
                            logit = _dot(q, i, k, j, width) + _bias(terms, base, levels, i, j, pair_discrepancy)
                            store(weights, (j - first) * LANES, logit)
                            peak = maximum(peak, logit)
                        decay = exp(previous - peak)
                        total = total * decay
                        for j in range(count):
                            weight = exp(load(weights, j * LANES) - peak)
                            store(weights, j * LANES, weight)
                            total = total + weight
                        for channel in range(width):
                            gained = _weighted_sum(weights, v, first, count, width, channel)
                            store(result, channel * LANES, load(result, channel * LANES) * decay + gained)

                    token = tokens[window, i]
                    share = splat(1.0) / total
                    for channel in range(width):
                        store(result, channel * LANES, load(result, channel * LANES) * share)
                    _scatter(result, 0, np.float32(1), out, token * stride + group * LANES * width, heads, width)
                    store(softmax, (token * len(terms) + group) * 2 * LANES, peak)
                    store(softmax, ((token * len(terms) + group) * 2 + 1) * LANES, share)


@kernel
def _backward(
    qkv: Array,
    terms: Array,
    tokens: Array,
    sizes: Array,
    all_levels: Array,
    discrepancy: Array,
    out: Array,
    softmax: Array,
    grad: Array,
    d_qkv: Array,
    d_terms: Array,
    channels: tuple[int, ...],
) -> None:
    all_heads = qkv.shape[2]
    capacity = tokens.shape[1]
    for chunk in prange(CHUNKS):
        width = len(channels)
        stride = all_heads * width
        scale = np.float32(width**-0.5)
        one = np.float32(1)
        rows = np.zeros((8, capacity * width * LANES), np.float32)
        q, k, v, o, d_o, d_q, d_k, d_v = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7]
        levels = np.empty((capacity, SIGNALS), np.uint8)
        weights = np.empty(capacity * LANES, np.float32)
        d_logits = np.empty(capacity * LANES, np.float32)
        for window in range(chunk * len(sizes) // CHUNKS, (chunk + 1) * len(sizes) // CHUNKS):
            size = sizes[window]
            for group in range(len(terms)):
                heads = min(LANES, all_heads - group * LANES)
                base = group * (_COEFFICIENT + LANES)
                d_base = chunk * terms.size + base
                _stage(qkv, all_levels, tokens[window, :size], group, width, q, k, v, levels)
                for i in range(size):
                    at = tokens[window, i] * stride + group * LANES * width
                    _gather(out, at, heads, width, one, o, i)
                    _gather(grad, at, heads, width, one, d_o, i)
                for at in range(0, size * width * LANES, LANES):
                    store(d_k, at, splat(0.0))
                    store(d_v, at, splat(0.0))

                d_coefficient = splat(0.0)
                for i in range(size):
                    at = (tokens[window, i] * len(terms) + group) * 2 * LANES
                    peak = load(softmax, at)
                    share = load(softmax, at + LANES)
                    expected = _dot(o, i, d_o, i, width)
                    for j in range(size):
                        pair_discrepancy = splat(read(discrepancy, (window * capacity + i) * capacity + j))
                        logit = _dot(q, i, k, j, width) + _bias(terms, base, levels, i, j, pair_discrepancy)
                        weight = exp(logit - peak) * share
                        d_logit = weight * (_dot(d_o, i, v, j, width) - expected)
                        store(weights, j * LANES, weight)
                        store(d_logits, j * LANES, d_logit)
                        d_coefficient = d_coefficient + d_logit * pair_discrepancy
                    for j in range(size):
                        weight = load(weights, j * LANES)
                        d_logit = load(d_logits, j * LANES)
                        for signal in range(SIGNALS):
                            add_to(d_terms, d_base + _entry(levels, i, j, signal), d_logit)
                        for channel in range(width):
                            query_at = (i * width + channel) * LANES
                            key_at = (j * width + channel) * LANES
                            add_to(d_k, key_at, d_logit * load(q, query_at))
                            add_to(d_v, key_at, weight * load(d_o, query_at))
                    for channel in range(width):
                        store(d_q, (i * width + channel) * LANES, _weighted_sum(d_logits, k, 0, size, width, channel))
                add_to(d_terms, d_base + _COEFFICIENT, d_coefficient)

                for i in range(size):
                    at = tokens[window, i] * 3 * stride + group * LANES * width
                    _scatter(d_q, i, scale, d_qkv, at, heads, width)
                    _scatter(d_k, i, one, d_qkv, at + stride, heads, width)
                    _scatter(d_v, i, one, d_qkv, at + 2 * stride, heads, width)
