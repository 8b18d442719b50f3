"""Lifting on the GPU: one program per group, which sums its links' four patches in registers."""

import triton
import triton.language as tl
from torch import Tensor

from pipeline.records.views import UV_STEPS

WARPS = 4


def constants(rows: int, columns: int, channels: int) -> dict[str, int]:
    return {"ROWS": rows, "COLUMNS": columns, "C": channels, "CP": triton.next_power_of_2(channels), "UV": UV_STEPS}


def lift(maps: Tensor, *tensors: Tensor) -> None:
    lift_kernel[(len(tensors[-1]),)](maps, *tensors, **constants(*maps.shape[1:]), num_warps=WARPS)


@triton.jit
def _between(position, SIZE: tl.constexpr, UV: tl.constexpr):
    """The patches on either side of an image position, and the second one's weight."""
    x = tl.minimum(tl.maximum(position.to(tl.float32) * (SIZE / UV) - 0.5, 0.0), SIZE - 1.0)
    low = x.to(tl.int32)
    return low, tl.minimum(low + 1, SIZE - 1), x - low


@triton.jit
def lift_kernel(
    maps, link_start, view, uv, members, start, out,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, C: tl.constexpr, CP: tl.constexpr, UV: tl.constexpr,
):  # fmt: skip
    group = tl.program_id(0).to(tl.int64)
    channels = tl.arange(0, CP)
    mask = channels < C
    total = tl.zeros([CP], tl.float32)
    seen = 0
    for member in range(tl.load(start + group), tl.load(start + group + 1)):
        point = tl.load(members + member)
        first = tl.load(link_start + point)
        last = tl.load(link_start + point + 1)
        seen += (last > first).to(tl.int32)
        share = 1.0 / tl.maximum(last - first, 1).to(tl.float32)
        for link in range(first, last):
            left, right, across = _between(tl.load(uv + 2 * link), COLUMNS, UV)
            top, bottom, down = _between(tl.load(uv + 2 * link + 1), ROWS, UV)
            image = maps + tl.load(view + link).to(tl.int64) * (ROWS * COLUMNS * C) + channels
            upper = share * (1 - down)
            lower = share * down
            total += tl.load(image + (top * COLUMNS + left) * C, mask).to(tl.float32) * (upper * (1 - across))
            total += tl.load(image + (top * COLUMNS + right) * C, mask).to(tl.float32) * (upper * across)
            total += tl.load(image + (bottom * COLUMNS + left) * C, mask).to(tl.float32) * (lower * (1 - across))
            total += tl.load(image + (bottom * COLUMNS + right) * C, mask).to(tl.float32) * (lower * across)
    tl.store(out + group * C + channels, total / tl.maximum(seen, 1), mask)
