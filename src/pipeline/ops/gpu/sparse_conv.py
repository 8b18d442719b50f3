"""3x3x3 sparse convolution on the GPU as an implicit matrix product: neighbourhoods are gathered into registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pipeline.ops.gpu.tiles import dot_precision

ROWS = 128  # voxels in a program's tile
WEIGHT_SHARES = 128  # programs that split the voxels between them, for each block of the weight gradient


def constants(dtype: torch.dtype, inputs: int, outputs: int) -> dict[str, int | str]:
    block_in, block_out = (min(64, max(16, triton.next_power_of_2(size))) for size in (inputs, outputs))
    precision = dot_precision(dtype)
    return {"CI": inputs, "CO": outputs, "BI": block_in, "BO": block_out, "ROWS": ROWS, "PRECISION": precision}


def forward(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
    out = x.new_empty(len(x), weight.shape[2])
    sizes = constants(x.dtype, *weight.shape[1:])
    grid = triton.cdiv(len(x), ROWS), triton.cdiv(sizes["CO"], sizes["BO"])
    convolve_kernel[grid](x, weight.contiguous(), neighbours, out, len(x), **sizes)
    return out


def backward(grad: Tensor, x: Tensor, mirrored: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    sizes = constants(x.dtype, *mirrored.shape[1:])
    blocks = triton.cdiv(sizes["CI"], sizes["BI"]) * triton.cdiv(sizes["CO"], sizes["BO"])
    shares = min(triton.cdiv(WEIGHT_SHARES, blocks), triton.cdiv(len(x), ROWS))
    partial = x.new_empty(shares, *mirrored.shape, dtype=torch.float32)
    weight_kernel[27, blocks, shares](grad, x, neighbours, partial, len(x), **sizes)
    return forward(grad, mirrored, neighbours), partial.sum(0)


@triton.jit
def _block(base, rows, row_count, columns, C: tl.constexpr):
    """Addresses and mask of a block of a (row_count, C) matrix."""
    mask = (rows < row_count)[:, None] & (columns < C)[None, :]
    return base + rows.to(tl.int64)[:, None] * C + columns[None, :], mask


@triton.jit
def _load(base, rows, row_count, columns, C: tl.constexpr):
    at, mask = _block(base, rows, row_count, columns, C)
    return tl.load(at, mask, 0.0)


@triton.jit(do_not_specialize=["count"])
def convolve_kernel(
    x, weight, neighbours, out, count,
    CI: tl.constexpr, CO: tl.constexpr, BI: tl.constexpr, BO: tl.constexpr, ROWS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    outputs = tl.program_id(1) * BO + tl.arange(0, BO)
    total = tl.zeros([ROWS, BO], tl.float32)
    for offset in range(27):
        source = tl.load(neighbours + rows * 27 + offset, rows < count, count)
        for first in range(0, CI, BI):
            inputs = first + tl.arange(0, BI)
            taps = _load(weight + offset * CI * CO, inputs, CI, outputs, CO)
            total = tl.dot(_load(x, source, count, inputs, CI), taps, total, input_precision=PRECISION)
    at, mask = _block(out, rows, count, outputs, CO)
    tl.store(at, total, mask)


@triton.jit(do_not_specialize=["count"])
def weight_kernel(
    x, d_out, neighbours, partial, count,
    CI: tl.constexpr, CO: tl.constexpr, BI: tl.constexpr, BO: tl.constexpr, ROWS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    offset = tl.program_id(0)
    block = tl.program_id(1)
    share = tl.program_id(2)
    across = (CO + BO - 1) // BO
    inputs = block // across * BI + tl.arange(0, BI)
    outputs = block % across * BO + tl.arange(0, BO)
    total = tl.zeros([BI, BO], tl.float32)
    for first in range(share * ROWS, count, tl.num_programs(2) * ROWS):
        rows = first + tl.arange(0, ROWS)
        source = tl.load(neighbours + rows * 27 + offset, rows < count, count)
        gathered = tl.trans(_load(x, source, count, inputs, CI))
        total = tl.dot(gathered, _load(d_out, rows, count, outputs, CO), total, input_precision=PRECISION)
    at, mask = _block(partial + (share * 27 + offset) * CI * CO, inputs, CI, outputs, CO)
    tl.store(at, total, mask)
