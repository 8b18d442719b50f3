"""Streaming window attention on the GPU. A program takes one head of one window at a time, tile by tile.

Summing a table's gradient with atomics would serialise on its 32 bins. Instead, a pair's bin is the difference of its
tokens' coarse levels, less a borrow from their low bits; so one-hot products on the matrix units sum the gradient by
(query level, key level + borrow) in registers, and the host folds those small matrices along their diagonals.
"""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from pipeline.ops.gpu.tiles import TILE, dot_precision, window_tile
from pipeline.ops.windows import BINS, LEVEL_BITS, LEVELS, SIGNALS, Windows

WARPS = 1  # a tile is small, and one warp needs no shared memory to reduce it
BACKWARD_PROGRAMS = 2048
COARSE_LEVELS = LEVELS >> LEVEL_BITS  # the kernels write this 16, SIGNALS and BINS as plain numbers
SLICES = ["penalties", "tokens", "sizes", "levels"]  # of larger tensors, which would compile once for each offset


def constants(dtype: torch.dtype, heads: int, width: int) -> dict[str, int | str]:
    padded_width = max(16, triton.next_power_of_2(width))  # `tl.dot` takes nothing narrower
    return {"H": heads, "D": width, "DP": padded_width, "T": TILE, "PRECISION": dot_precision(dtype)}


def forward(qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
    count, _, heads, width = qkv.shape
    out = qkv.new_empty(count, heads, width)
    log_sums = qkv.new_empty(count, heads, dtype=torch.float32)
    forward_kernel[(len(windows.sizes) * heads,)](
        *_inputs(qkv, tables, penalty, windows),
        out,
        log_sums,
        **constants(qkv.dtype, heads, width),
        num_warps=WARPS,
        num_stages=1,
    )
    return out, log_sums


def backward(
    grad: Tensor, qkv: Tensor, tables: Tensor, penalty: Tensor, out: Tensor, log_sums: Tensor, windows: Windows
) -> tuple[Tensor, Tensor, Tensor]:
    heads, width = qkv.shape[2:]
    shares = min(len(windows.sizes), triton.cdiv(BACKWARD_PROGRAMS, heads))
    d_qkv = torch.empty_like(qkv)
    d_penalty = log_sums.new_empty(shares, heads)
    by_levels = log_sums.new_empty(shares, heads, SIGNALS, 2 * COARSE_LEVELS**2)
    backward_kernel[(shares * heads,)](
        *_inputs(qkv, tables, penalty, windows),
        *(out, log_sums, grad, d_qkv, by_levels, d_penalty, len(windows.sizes)),
        **constants(qkv.dtype, heads, width),
        num_warps=WARPS,
        num_stages=1,
    )
    d_tables = (by_levels.sum(0) @ _bin_of_levels(qkv.device)).permute(1, 2, 0)
    return d_qkv, d_tables, d_penalty.sum(0)


def _inputs(qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows) -> tuple[Tensor | int, ...]:
    by_head = tables.permute(2, 0, 1).contiguous()
    pairs = windows.tokens, windows.sizes, windows.levels, windows.discrepancy, windows.tokens.shape[1]
    return qkv, by_head, penalty.contiguous(), *pairs


@cache
def _bin_of_levels(device: torch.device) -> Tensor:
    """(2 * COARSE_LEVELS^2, BINS) one-hot: the bin of each borrow, query level and key level."""
    coarse = torch.arange(COARSE_LEVELS)
    borrow, query, key = torch.cartesian_prod(torch.arange(2), coarse, coarse).T
    return torch.nn.functional.one_hot(query - key - borrow + COARSE_LEVELS, BINS).float().to(device)


@triton.jit
def _rows(base, token, filled, stride: tl.constexpr, D: tl.constexpr, DP: tl.constexpr):
    """Addresses and mask of one head's channels for a tile of tokens."""
    channels = tl.arange(0, DP)[None, :]
    return base + token[:, None] * stride + channels, filled[:, None] & (channels < D)


@triton.jit
def _load(base, token, filled, stride: tl.constexpr, D: tl.constexpr, DP: tl.constexpr):
    at, mask = _rows(base, token, filled, stride, D, DP)
    return tl.load(at, mask, 0.0)


@triton.jit
def _level(levels, token, signal):
    return tl.load(levels + token * 6 + signal).to(tl.int32)


@triton.jit
def _logits(q, k, table, penalty, apart, levels, query, key, key_filled, D: tl.constexpr, PRECISION: tl.constexpr):
    logits = tl.dot(q, tl.trans(k), input_precision=PRECISION) * (D**-0.5) - penalty * apart
    for signal in tl.static_range(6):
        bins = (_level(levels, query, signal)[:, None] + 256 - _level(levels, key, signal)[None, :]) >> 4
        logits += tl.load(table + signal * 32 + bins)
    return tl.where(key_filled[None, :], logits, -float("inf"))


@triton.jit
def _apart(discrepancy, window, capacity, i, i_filled, j, j_filled):
    at = discrepancy + tl.cast(window, tl.int64) * capacity * capacity + (i[:, None] * capacity + j[None, :])
    return tl.load(at, i_filled[:, None] & j_filled[None, :], 0.0)


@triton.jit(do_not_specialize=["capacity"], do_not_specialize_on_alignment=SLICES)
def forward_kernel(
    qkv, tables, penalties, tokens, sizes, levels, discrepancy, capacity, out, log_sums,
    H: tl.constexpr, D: tl.constexpr, DP: tl.constexpr, T: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    window = tl.program_id(0) // H
    head = tl.program_id(0) % H
    size = tl.load(sizes + window)
    penalty = tl.load(penalties + head)
    table = tables + head * 6 * 32
    qkv += head * D
    for first_query in range(0, size, T):
        i, query, i_filled = window_tile(tokens, window, capacity, first_query, size, T)
        q = _load(qkv, query, i_filled, 3 * H * D, D, DP)
        peak = tl.full([T], -float("inf"), tl.float32)
        total = tl.zeros([T], tl.float32)
        result = tl.zeros([T, DP], tl.float32)
        for first_key in range(0, size, T):
            j, key, j_filled = window_tile(tokens, window, capacity, first_key, size, T)
            k = _load(qkv + H * D, key, j_filled, 3 * H * D, D, DP)
            v = _load(qkv + 2 * H * D, key, j_filled, 3 * H * D, D, DP)
            apart = _apart(discrepancy, window, capacity, i, i_filled, j, j_filled)
            logits = _logits(q, k, table, penalty, apart, levels, query, key, j_filled, D, PRECISION)
            new_peak = tl.maximum(peak, tl.max(logits, 1))
            weights = tl.exp(logits - new_peak[:, None])
            decay = tl.exp(peak - new_peak)
            total = total * decay + tl.sum(weights, 1)
            result = tl.dot(weights.to(v.dtype), v, result * decay[:, None], input_precision=PRECISION)
            peak = new_peak
        at, mask = _rows(out + head * D, query, i_filled, H * D, D, DP)
        tl.store(at, result / total[:, None], mask)
        tl.store(log_sums + query * H + head, peak + tl.log(total), i_filled)


@triton.jit
def _sum_by_levels(sums, values, mine, theirs, PRECISION: tl.constexpr):
    """Add each pair's value to `sums[mine >> 4, theirs >> 4]`."""
    rows = (tl.arange(0, 16)[:, None] == (mine >> 4)[None, :]).to(values.dtype)
    columns = ((theirs >> 4)[:, None] == tl.arange(0, 16)[None, :]).to(values.dtype)
    by_column = tl.dot(values, columns, input_precision=PRECISION).to(values.dtype)
    return tl.dot(rows, by_column, sums, input_precision=PRECISION)


@triton.jit
def _sum_position(sums, values, levels, query, key, signal, PRECISION: tl.constexpr):
    return _sum_by_levels(sums, values, _level(levels, query, signal), _level(levels, key, signal), PRECISION)


@triton.jit
def _sum_colour(plain, borrowed, values, levels, query, key, signal, PRECISION: tl.constexpr):
    mine = _level(levels, query, signal)
    theirs = _level(levels, key, signal)
    borrow = (mine & 15)[:, None] < (theirs & 15)[None, :]
    zero = tl.zeros_like(values)
    plain = _sum_by_levels(plain, tl.where(borrow, zero, values), mine, theirs, PRECISION)
    return plain, _sum_by_levels(borrowed, tl.where(borrow, values, zero), mine, theirs, PRECISION)


@triton.jit
def _store_sums(base, signal, plain, borrowed):
    at = base + signal * 512 + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(at, plain)
    tl.store(at + 256, borrowed)


@triton.jit
def _accumulate(base, token, filled, value, started, stride: tl.constexpr, D: tl.constexpr, DP: tl.constexpr):
    at, mask = _rows(base, token, filled, stride, D, DP)
    if started:
        value += tl.load(at, mask, 0.0)
    tl.store(at, value, mask)


@triton.jit(do_not_specialize=["capacity", "window_count"], do_not_specialize_on_alignment=SLICES)
def backward_kernel(
    qkv, tables, penalties, tokens, sizes, levels, discrepancy, capacity, out, log_sums,
    grad, d_qkv, by_levels, d_penalties, window_count,
    H: tl.constexpr, D: tl.constexpr, DP: tl.constexpr, T: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    program = tl.program_id(0)
    head = program % H
    penalty = tl.load(penalties + head)
    table = tables + head * 6 * 32
    qkv = qkv + head * D
    d_qkv = d_qkv + head * D
    none = tl.zeros([16, 16], tl.float32)
    d_penalty = tl.zeros([T], tl.float32)
    # Each signal's sums by level; a colour's `_1` holds the pairs that borrow.
    x, y, z, red, red_1, green, green_1, blue, blue_1 = none, none, none, none, none, none, none, none, none
    for window in range(program // H, window_count, tl.num_programs(0) // H):
        size = tl.load(sizes + window)
        for first_query in range(0, size, T):
            i, query, i_filled = window_tile(tokens, window, capacity, first_query, size, T)
            q = _load(qkv, query, i_filled, 3 * H * D, D, DP)
            d_o = _load(grad + head * D, query, i_filled, H * D, D, DP)
            o = _load(out + head * D, query, i_filled, H * D, D, DP)
            expected = tl.sum(o.to(tl.float32) * d_o.to(tl.float32), 1)
            log_sum = tl.load(log_sums + query * H + head, i_filled, float("inf"))
            d_q = tl.zeros([T, DP], tl.float32)
            for first_key in range(0, size, T):
                j, key, j_filled = window_tile(tokens, window, capacity, first_key, size, T)
                k = _load(qkv + H * D, key, j_filled, 3 * H * D, D, DP)
                v = _load(qkv + 2 * H * D, key, j_filled, 3 * H * D, D, DP)
                apart = _apart(discrepancy, window, capacity, i, i_filled, j, j_filled)
                logits = _logits(q, k, table, penalty, apart, levels, query, key, j_filled, D, PRECISION)
                weights = tl.exp(logits - log_sum[:, None])
                exact = weights * (tl.dot(d_o, tl.trans(v), input_precision=PRECISION) - expected[:, None])
                d_penalty -= tl.sum(exact * apart, 1)
                d_logits = exact.to(q.dtype)

                d_q = tl.dot(d_logits, k, d_q, input_precision=PRECISION)
                d_k = tl.dot(tl.trans(d_logits), q, input_precision=PRECISION) * (D**-0.5)
                d_v = tl.dot(tl.trans(weights.to(q.dtype)), d_o, input_precision=PRECISION)
                _accumulate(d_qkv + H * D, key, j_filled, d_k, first_query > 0, 3 * H * D, D, DP)
                _accumulate(d_qkv + 2 * H * D, key, j_filled, d_v, first_query > 0, 3 * H * D, D, DP)

                x = _sum_position(x, d_logits, levels, query, key, 0, PRECISION)
                y = _sum_position(y, d_logits, levels, query, key, 1, PRECISION)
                z = _sum_position(z, d_logits, levels, query, key, 2, PRECISION)
                red, red_1 = _sum_colour(red, red_1, d_logits, levels, query, key, 3, PRECISION)
                green, green_1 = _sum_colour(green, green_1, d_logits, levels, query, key, 4, PRECISION)
                blue, blue_1 = _sum_colour(blue, blue_1, d_logits, levels, query, key, 5, PRECISION)
            at, mask = _rows(d_qkv, query, i_filled, 3 * H * D, D, DP)
            tl.store(at, d_q * (D**-0.5), mask)
            tl.debug_barrier()  # the next query tile adds to the key gradients that this one stored

    by_levels += program * 6 * 512
    _store_sums(by_levels, 0, x, none)
    _store_sums(by_levels, 1, y, none)
    _store_sums(by_levels, 2, z, none)
    _store_sums(by_levels, 3, red, red_1)
    _store_sums(by_levels, 4, green, green_1)
    _store_sums(by_levels, 5, blue, blue_1)
    tl.store(d_penalties + program, tl.sum(d_penalty))
