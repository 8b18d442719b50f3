"""Layer norm on the GPU. torch gives each narrow row a whole block of threads, and widens it to fp32 under autocast."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

ELEMENTS = 2048  # in a program's tile
BACKWARD_PROGRAMS = 1024


def constants(channels: int, eps: float) -> dict[str, int | float]:
    padded = triton.next_power_of_2(channels)
    return {"C": channels, "CP": padded, "ROWS": max(1, ELEMENTS // padded), "EPS": eps}


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> Tensor:
        out = torch.empty_like(x)
        ctx.shape = constants(x.shape[1], eps)
        ctx.save_for_backward(x, gain)
        normalise_kernel[(triton.cdiv(len(x), ctx.shape["ROWS"]),)](x, gain, bias, out, len(x), **ctx.shape)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, gain = ctx.saved_tensors
        programs = min(BACKWARD_PROGRAMS, triton.cdiv(len(x), ctx.shape["ROWS"]))
        d_x = torch.empty_like(x)
        partial = gain.new_empty(programs, 2, len(gain))
        gradient_kernel[(programs,)](x, gain, grad.contiguous(), d_x, partial, len(x), **ctx.shape)
        return d_x, *partial.sum(0), None


@triton.jit
def _standardised(x, first, count, C: tl.constexpr, CP: tl.constexpr, ROWS: tl.constexpr, EPS: tl.constexpr):
    """A tile's offsets and mask, its rows at zero mean and unit variance, and the factor that scaled them."""
    rows = first + tl.arange(0, ROWS)[:, None]
    channels = tl.arange(0, CP)[None, :]
    at = rows.to(tl.int64) * C + channels
    mask = (rows < count) & (channels < C)
    values = tl.load(x + at, mask, 0.0).to(tl.float32)
    centred = tl.where(mask, values - tl.sum(values, 1, keep_dims=True) / C, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / C + EPS)
    return at, mask, centred * factor, factor


@triton.jit(do_not_specialize=["count"])
def normalise_kernel(
    x, gain, bias, out, count, C: tl.constexpr, CP: tl.constexpr, ROWS: tl.constexpr, EPS: tl.constexpr
):
    channels = tl.arange(0, CP)[None, :]
    at, mask, standard, _ = _standardised(x, tl.program_id(0) * ROWS, count, C, CP, ROWS, EPS)
    tl.store(out + at, standard * tl.load(gain + channels, channels < C) + tl.load(bias + channels, channels < C), mask)


@triton.jit(do_not_specialize=["count"])
def gradient_kernel(
    x, gain, d_out, d_x, partial, count, C: tl.constexpr, CP: tl.constexpr, ROWS: tl.constexpr, EPS: tl.constexpr
):
    channels = tl.arange(0, CP)
    gains = tl.load(gain + channels, channels < C, 0.0)[None, :]
    d_gain = tl.zeros([ROWS, CP], tl.float32)
    d_bias = tl.zeros([ROWS, CP], tl.float32)
    for first in range(tl.program_id(0) * ROWS, count, tl.num_programs(0) * ROWS):
        at, mask, standard, factor = _standardised(x, first, count, C, CP, ROWS, EPS)
        grad = tl.load(d_out + at, mask, 0.0).to(tl.float32)
        d_gain = d_gain + grad * standard
        d_bias = d_bias + grad
        scaled = grad * gains
        along = tl.sum(scaled, 1, keep_dims=True) + standard * tl.sum(scaled * standard, 1, keep_dims=True)
        tl.store(d_x + at, (scaled - along / C) * factor, mask)
    partial += tl.program_id(0) * 2 * C + channels
    tl.store(partial, tl.sum(d_gain, 0), channels < C)
    tl.store(partial + C, tl.sum(d_bias, 0), channels < C)
