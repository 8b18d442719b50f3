"""Sparse convolution in float32 on the CPU. A surface fills under half of a kernel, and only that is multiplied."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from pipeline.ops.cpu.lanes import LANES, kernel, load, raw, store
from pipeline.records import Array

TILE = 512  # voxels at most, whose sums stay in the processor's cache
GATHERED = 4096  # pairs in one product for the weights' gradient
# So many pairs of a voxel and its neighbour, times so many output channels, fill the registers of AVX2.
PAIRS = 6
PANEL = 16  # the number of output channels must be a multiple of it


def convolve(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
    out = x.new_empty(len(x), weight.shape[2])
    _convolve(raw(x), raw(weight.contiguous()), raw(neighbours), raw(out))
    return out


def weight_gradient(x: Tensor, grad: Tensor, neighbours: Tensor) -> Tensor:
    """(taps, C_in, C_out), from the pairs that exist, a few thousand at a time."""
    total = x.new_zeros(neighbours.shape[1], x.shape[1], grad.shape[1])
    sources, targets = x.new_empty(GATHERED, x.shape[1]), x.new_empty(GATHERED, grad.shape[1])
    arrays = raw(x), raw(grad), raw(sources), raw(targets)
    for of_tap, column in zip(total, raw(neighbours.T.contiguous()), strict=True):
        row = 0
        while row < len(x):
            row, count = _gather_pairs(*arrays, column, row)
            of_tap.addmm_(sources[:count].T, targets[:count])
    return total


@kernel
def _gather_pairs(x: Array, grad: Array, sources: Array, targets: Array, column: Array, row: int) -> tuple[int, int]:
    """Copies the pairs from `row` on until the buffers are full. Returns the next row, and how many it took."""
    count = 0
    while row < len(x) and count < len(sources):
        if column[row] < len(x):
            source = x[column[row]]
            for channel in range(x.shape[1]):
                sources[count, channel] = source[channel]
            for channel in range(grad.shape[1]):
                targets[count, channel] = grad[row, channel]
            count += 1
        row += 1
    return row, count


@kernel
def _convolve(x: Array, weight: Array, neighbours: Array, out: Array) -> None:
    taps, inputs, outputs = weight.shape
    tiles = 2 * -(-len(x) // (2 * TILE))  # even, so that two threads share a small grid
    for tile in prange(tiles):
        first = tile * len(x) // tiles
        rows = (tile + 1) * len(x) // tiles - first
        sums = np.zeros((rows + 1, outputs), np.float32)  # the last row takes the pairs that pad
        pairs = np.empty((rows + PAIRS, 2), np.int64)  # offsets into `x` and into `sums`
        panel = np.empty((inputs, PANEL), np.float32)
        for tap in range(taps):
            count = 0
            for row in range(rows):
                pairs[count, 0] = neighbours[first + row, tap] * inputs
                pairs[count, 1] = row * outputs
                count += neighbours[first + row, tap] < len(x)
            for spare in range(count, count + PAIRS):
                pairs[spare, 0] = 0
                pairs[spare, 1] = rows * outputs

            for column in range(0, outputs if count else 0, PANEL):
                for channel in range(inputs):  # packed, as a wide matrix's rows compete for few places in the cache
                    for lane in range(0, PANEL, LANES):
                        at = (tap * inputs + channel) * outputs + column + lane
                        store(panel, channel * PANEL + lane, load(weight, at))
                for pair in range(0, count, PAIRS):
                    _add_products(x, panel, sums, pairs, pair, column)
        for at in range(0, rows * outputs, LANES):
            store(out, first * outputs + at, load(sums, at))


def _type_products(_: Any, x: Any, panel: Any, sums: Any, pairs: Any, first: Any, column: Any) -> Any:
    """For PAIRS pairs from `first`, adds the row of `x` times the panel to the row of `sums`, from `column` on.

    It is written in LLVM's own terms, because vectors of PANEL floats run twice as fast as `lanes` under AVX-512.
    """
    floats = ir.VectorType(ir.FloatType(), PANEL)
    zeros = ir.Constant(floats, None)
    lane_0 = ir.Constant(ir.VectorType(ir.IntType(32), PANEL), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *arrays, first, column = args
        kinds = signature.args
        x, panel, sums, pairs = (context.make_array(kinds[i])(context, builder, each) for i, each in enumerate(arrays))

        def vector_at(data: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(data, [offset]), floats.as_pointer())

        def spread(value: Any) -> Any:
            return builder.shuffle_vector(builder.insert_element(zeros, value, ir.IntType(32)(0)), zeros, lane_0)

        table = builder.gep(pairs.data, [builder.add(first, first)])
        offsets = [builder.load(builder.gep(table, [first.type(place)])) for place in range(2 * PAIRS)]
        sources = [builder.gep(x.data, [offset]) for offset in offsets[::2]]
        targets = [vector_at(sums.data, builder.add(offset, column)) for offset in offsets[1::2]]
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in sources]

        with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as channel:
            weights = builder.load(vector_at(panel.data, builder.mul(channel.index, first.type(PANEL))), align=4)
            for source, total in zip(sources, totals, strict=True):
                value = spread(builder.load(builder.gep(source, [channel.index])))
                product = builder.fmul(value, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for target, total in zip(targets, totals, strict=True):
            builder.store(builder.fadd(builder.load(target, align=4), builder.load(total)), target, align=4)

    return types.void(x, panel, sums, pairs, types.intp, types.intp), generate


_add_products: Any = intrinsic(_type_products)
