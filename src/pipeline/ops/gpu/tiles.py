"""A window's tokens, a tile at a time."""

import torch
import triton
import triton.language as tl

TILE = 32  # tokens


def dot_precision(dtype: torch.dtype) -> str:
    """For `tl.dot`, which would otherwise round float32 inputs to TF32."""
    return "ieee" if dtype == torch.float32 else "tf32"


@triton.jit
def window_tile(tokens, window, capacity, first, size, T: tl.constexpr):
    """A tile's slots in its window, their tokens, and which of them are filled."""
    slots = first + tl.arange(0, T)
    filled = slots < size
    return slots, tl.load(tokens + window * capacity + slots, filled, 0).to(tl.int64), filled
