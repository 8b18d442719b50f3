"""The cosine discrepancy on the GPU: a window's features go from memory straight into one product."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pipeline.ops.gpu.tiles import TILE, dot_precision, window_tile

CHANNELS = 64
WARPS = 2


def constants(dtype: torch.dtype, channels: int) -> dict[str, int | str]:
    return {"C": channels, "BC": CHANNELS, "T": TILE, "PRECISION": dot_precision(dtype)}


def discrepancy(tokens: Tensor, sizes: Tensor, features: Tensor) -> Tensor:
    """Past a window's size it is zero."""
    count, width = tokens.shape
    tiles = triton.cdiv(width, TILE)
    out = tokens.new_empty(count, width, width, dtype=torch.float32)
    shape = constants(features.dtype, features.shape[1])
    discrepancy_kernel[count, tiles, tiles](features, tokens, sizes, width, out, **shape, num_warps=WARPS)
    return out


@triton.jit(do_not_specialize=["capacity"], do_not_specialize_on_alignment=["tokens", "sizes"])
def discrepancy_kernel(
    features, tokens, sizes, capacity, discrepancy,
    C: tl.constexpr, BC: tl.constexpr, T: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    window = tl.program_id(0)
    size = tl.load(sizes + window)
    i, first, i_filled = window_tile(tokens, window, capacity, tl.program_id(1) * T, size, T)
    j, second, j_filled = window_tile(tokens, window, capacity, tl.program_id(2) * T, size, T)
    dots = tl.zeros([T, T], tl.float32)
    i_squares = tl.zeros([T, BC], tl.float32)
    j_squares = tl.zeros([T, BC], tl.float32)
    for start in range(0, C, BC):
        channels = start + tl.arange(0, BC)[None, :]
        a = tl.load(features + first[:, None] * C + channels, i_filled[:, None] & (channels < C), 0.0)
        b = tl.load(features + second[:, None] * C + channels, j_filled[:, None] & (channels < C), 0.0)
        dots = tl.dot(a, tl.trans(b), dots, input_precision=PRECISION)
        i_squares += a.to(tl.float32) * a.to(tl.float32)
        j_squares += b.to(tl.float32) * b.to(tl.float32)
    scale = tl.sqrt(tl.sum(i_squares, 1))[:, None] * tl.sqrt(tl.sum(j_squares, 1))[None, :]
    at = discrepancy + window.to(tl.int64) * capacity * capacity + (i[:, None] * capacity + j[None, :])
    tl.store(at, tl.where(scale > 0, 1 - dots / (scale + 1e-6), 0.0), (i < capacity)[:, None] & (j < capacity)[None, :])
