"""Sparse convolutions: 3x3x3 on the occupied voxels, and strided ones between a grid and its parent."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.cpu import sparse_conv as cpu_conv
from pipeline.ops.dense import MIN_ROWS, compute_dtype, linear, product_into, row_pieces
from pipeline.ops.kernels import kernels_for, tile_elements

TAPS = 27  # of a 3x3x3 kernel


def sparse_conv(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
    """`x` is (n, C_in), `weight` is (27, C_in, C_out), and `neighbours` comes from `Grid.neighbours`."""
    dtype = compute_dtype(x)
    kernels: Any = Tiled
    if kernels_for(x) == "triton":
        from pipeline.ops.gpu import sparse_conv as gpu_conv

        kernels = gpu_conv
    elif kernels_for(x) == "numba" and dtype == torch.float32 and weight.shape[2] % cpu_conv.PANEL == 0:
        kernels = Paired
    return SparseConv.apply(x.to(dtype).contiguous(), weight.to(dtype), neighbours, kernels)


def sparse_conv_reference(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
    return F.pad(x, (0, 0, 0, 1))[neighbours.long()].flatten(1) @ weight.flatten(0, 1)


def strided_conv(x: Tensor, weight: Tensor, slots: Tensor, parents: int) -> Tensor:
    """Children to parents. `weight` is (stride^3, C_in, C_out), and `slots` comes from `Grid.coarsen`."""
    table = x.new_zeros(parents * len(weight), x.shape[1]).index_copy_(0, slots, x)
    return linear(table.view(parents, -1), weight.flatten(0, 1).T)


def transposed_conv(x: Tensor, weight: Tensor, slots: Tensor) -> Tensor:
    """Parents to the children that exist. `weight` is (C_in, stride^3, C_out)."""
    return linear(x, weight.flatten(1).T).view(-1, weight.shape[2]).index_select(0, slots)


class SparseConv(torch.autograd.Function):
    """Neighbourhood is symmetric, so the backward pass is a convolution by the mirrored kernel, with no scatter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, neighbours: Tensor, kernels: Any) -> Tensor:
        ctx.save_for_backward(x, weight, neighbours)
        ctx.kernels = kernels
        return kernels.forward(x, weight, neighbours)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, neighbours = ctx.saved_tensors
        mirrored = weight.flip(0).mT.contiguous()
        d_x, d_mirrored = ctx.kernels.backward(grad.contiguous(), x, mirrored, neighbours)
        return d_x, d_mirrored.flip(0).mT.to(weight.dtype), None, None


class Tiled:
    """Gather a tile of neighbourhoods, then multiply it as one dense matrix."""

    @staticmethod
    def forward(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
        out = x.new_empty(len(x), weight.shape[2])
        for rows, tile in Tiled._gathered(x, neighbours):
            product_into(out[rows], tile, weight.flatten(0, 1))
        return out

    @staticmethod
    def backward(grad: Tensor, x: Tensor, mirrored: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        d_x = torch.empty_like(x)
        d_mirrored = torch.zeros(x.shape[1], TAPS * grad.shape[1], device=x.device)
        for rows, tile in Tiled._gathered(grad, neighbours):
            product_into(d_x[rows], tile, mirrored.flatten(0, 1))
            inputs = x[rows] if rows.stop <= len(x) else F.pad(x[rows], (0, 0, 0, rows.stop - len(x)))
            d_mirrored += inputs.T @ tile
        return d_x, d_mirrored.T.reshape(mirrored.shape)

    @staticmethod
    def _gathered(x: Tensor, neighbours: Tensor) -> Iterator[tuple[slice, Tensor]]:
        padded = F.pad(x, (0, 0, 0, 1))  # a missing neighbour is this last row of zeros
        tile_width = TAPS * x.shape[1]
        longest = max(MIN_ROWS, 1 << (tile_elements(x) // tile_width).bit_length())
        for rows, piece in row_pieces(neighbours, longest, fill=len(x)):
            yield rows, padded.index_select(0, piece.view(-1)).view(-1, tile_width)


class Paired:
    """Multiply only the neighbours that exist. In 16 bits, the dense product is as quick."""

    forward = staticmethod(cpu_conv.convolve)

    @staticmethod
    def backward(grad: Tensor, x: Tensor, mirrored: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        whole_panels = F.pad(mirrored, (0, -x.shape[1] % cpu_conv.PANEL))
        d_x = cpu_conv.convolve(grad, whole_panels, neighbours)[:, : x.shape[1]]
        return d_x, cpu_conv.weight_gradient(grad, x, neighbours)
