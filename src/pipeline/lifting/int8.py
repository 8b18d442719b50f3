"""A frozen linear layer in 8-bit integers, which a recent CPU multiplies faster than its quickest floats.

A transformer has a few channels that are far larger than the rest, and rounding to their range would wipe the others
out. So the inputs and the weights are first turned by one rotation, which leaves their products as they are and spreads
each channel over many, as in QuaRot. Each row then gets a scale of its own, so no data is needed to calibrate.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.geometry.compiled import compiled
from pipeline.records import Array

SPREAD = 16  # channels that the rotation mixes with each other
NARROWEST = 256  # input channels; a narrower layer would gain nothing
ZERO = 128  # oneDNN takes unsigned inputs
INPUT_RANGE = 127
WEIGHT_RANGE = 63  # without VNNI, two products are summed in 16 bits, which larger weights would overflow
TYPICAL_ROWS = 1024  # of the input; oneDNN chooses the weights' layout for it


class Int8Weight:
    """Stands in for a weight matrix in `F.linear`."""

    def __init__(self, weight: Tensor) -> None:
        self.dtype, self.device, self.shape = weight.dtype, weight.device, weight.shape
        levels, self.scale = _rounded(weight, WEIGHT_RANGE)
        signed = (levels ^ ZERO).view(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(signed, [TYPICAL_ROWS, weight.shape[1]])
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    @staticmethod
    def suits(weight: Tensor) -> bool:
        return weight.shape[1] >= NARROWEST and weight.shape[1] % SPREAD == 0

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _linear(*args, **(kwargs or {})) if function is torch.nn.functional.linear else NotImplemented


def _linear(input: Tensor, weight: Int8Weight, bias: Tensor | None = None) -> Tensor:
    levels, scale = _rounded(input.flatten(0, -2), INPUT_RANGE)
    out = torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, ZERO, weight.packed, weight.scale, weight.zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
    torch.addcmul(torch.zeros(()) if bias is None else bias.float(), out, scale[:, None], out=out)
    return out.to(input.dtype).unflatten(0, input.shape[:-1])


@cache
def _signs(channels: int) -> Array:
    """Without them, the rotation would gather a row's mean into a few channels."""
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), channels)


def _rounded(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """The turned (rows, C) as uint8 within `largest` of ZERO, and what one step is worth in each row."""
    levels, scale = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    floats = rows.detach().float().contiguous().numpy()
    _turn_and_round(floats, _signs(rows.shape[1]), largest, levels.numpy(), scale.numpy())
    return levels, scale


@compiled
def _turn_and_round(rows: Array, signs: Array, largest: int, levels: Array, scale: Array) -> None:
    """The rotation is a Walsh-Hadamard transform across SPREAD stretches of the row."""
    channels = rows.shape[1]
    turned = np.empty(channels, np.float32)
    bits = turned.view(np.int32)
    for row in range(len(rows)):
        for channel in range(channels):
            turned[channel] = rows[row, channel] * signs[channel]
        half = channels // SPREAD
        while half < channels:
            for start in range(0, channels, 2 * half):
                left, right = turned[start : start + half], turned[start + half : start + 2 * half]
                for at in range(half):
                    left[at], right[at] = left[at] + right[at], left[at] - right[at]
            half *= 2

        peak = np.int32(0)  # floats without their signs order as their bits do, and integers compare in SIMD
        for channel in range(channels):
            peak = max(peak, np.int32(bits[channel] & 0x7FFFFFFF))
        step = np.float32(np.int32(peak).view(np.float32) / largest + 1e-30)
        scale[row] = step / np.sqrt(SPREAD)
        for channel in range(channels):
            levels[row, channel] = np.int32(turned[channel] * (np.float32(1) / step) + np.float32(ZERO + 0.5))
