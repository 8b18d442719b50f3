"""GELU on the CPU. torch's own kernel is slow, above all backward, and oneDNN's is generated anew for each shape."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from pipeline.geometry.compiled import inline
from pipeline.ops.cpu.lanes import LANES, exp, kernel, load, maximum, raw, splat, store
from pipeline.records import Array

# The normal distribution's tail, within 8e-8: Abramowitz and Stegun, 26.2.17.
STRETCH = 0.2316419
SERIES = 0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429
PEAK_DENSITY = 0.3989422804014327
STEEP = 1e30  # it turns any number but 0 into its sign, once clipped


def gelu(x: Tensor) -> Tensor:
    """Like the gradient below, for a whole number of lanes."""
    out = torch.empty_like(x, memory_format=torch.contiguous_format)
    _forward(_flat(x), _flat(out))
    return out


def gelu_backward(grad: Tensor, x: Tensor) -> Tensor:
    out = torch.empty_like(x, memory_format=torch.contiguous_format)
    _backward(_flat(grad), _flat(x), _flat(out))
    return out


def _flat(x: Tensor) -> Array:
    return raw(x.contiguous().view(-1))


@inline
def _tail(x: Any) -> tuple[Any, Any, Any]:
    """The size of `x`, the normal density there, and the chance of a value beyond it."""
    size = maximum(x, splat(0.0) - x)
    density = splat(PEAK_DENSITY) * exp(splat(-0.5) * x * x)
    t = splat(1.0) / (splat(1.0) + splat(STRETCH) * size)
    series = splat(SERIES[2]) + t * (splat(SERIES[3]) + t * splat(SERIES[4]))
    return size, density, density * t * (splat(SERIES[0]) + t * (splat(SERIES[1]) + t * series))


@kernel
def _forward(values: Array, out: Array) -> None:
    for group in prange(len(values) // LANES):
        x = load(values, group * LANES)
        size, _, tail = _tail(x)
        store(out, group * LANES, maximum(splat(0.0), x) - size * tail)


@kernel
def _backward(grad: Array, values: Array, out: Array) -> None:
    for group in prange(len(values) // LANES):
        x = load(values, group * LANES)
        size, density, tail = _tail(x)
        minus_sign = maximum(splat(-1.0), splat(0.0) - maximum(splat(-1.0), x * splat(STEEP)))
        slope = splat(0.5) - minus_sign * (splat(0.5) - tail + size * density)
        store(out, group * LANES, load(grad, group * LANES) * slope)
