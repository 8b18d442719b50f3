"""Sparse convolutions: 3x3x3 on the occupied voxels, and strided ones between a grid and its parent."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.kernels import kernels_for

TILE_ELEMENTS = 1 << 20  # a gathered tile stays in the processor's cache


def sparse_conv(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
    """`x` is (n, C_in), `weight` is (27, C_in, C_out), and `neighbours` comes from `Grid.neighbours`."""
    device = x.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
    kernels = kernels_for(x).sparse_conv if x.is_cuda and kernels_for(x) else Tiled
    return SparseConv.apply(x.to(dtype).contiguous(), weight.to(dtype), neighbours, kernels)


def sparse_conv_reference(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
    return F.pad(x, (0, 0, 0, 1))[neighbours.long()].flatten(1) @ weight.flatten(0, 1)


def strided_conv(x: Tensor, weight: Tensor, slots: Tensor, parents: int) -> Tensor:
    """Children to parents. `weight` is (stride^3, C_in, C_out), and `slots` comes from `Grid.coarsen`."""
    table = x.new_zeros(parents * len(weight), x.shape[1]).index_copy_(0, slots, x)
    return table.view(parents, -1) @ weight.flatten(0, 1)


def transposed_conv(x: Tensor, weight: Tensor, slots: Tensor) -> Tensor:
    """Parents to the children that exist. `weight` is (C_in, stride^3, C_out)."""
    return (x @ weight.flatten(1)).view(-1, weight.shape[2]).index_select(0, slots)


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
        d_x, d_mirrored = ctx.kernels.backward(grad.contiguous(), x, weight.flip(0).mT.contiguous(), neighbours)
        return d_x, d_mirrored.flip(0).mT.to(weight.dtype), None, None


class Tiled:
    """Gather a tile of neighbourhoods, then multiply it as one dense matrix."""

    @staticmethod
    def forward(x: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
        out = x.new_empty(len(x), weight.shape[2])
        for rows, tile in Tiled._gathered(x, neighbours):
            torch.mm(tile, weight.flatten(0, 1), out=out[rows])
        return out

    @staticmethod
    def backward(grad: Tensor, x: Tensor, mirrored: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        d_x, d_mirrored = torch.empty_like(x), torch.zeros(mirrored.shape, device=x.device)
        for rows, tile in Tiled._gathered(grad, neighbours):
            torch.mm(tile, mirrored.flatten(0, 1), out=d_x[rows])
            d_mirrored += (x[rows].T @ tile).T.view_as(mirrored)
        return d_x, d_mirrored

    @staticmethod
    def _gathered(x: Tensor, neighbours: Tensor) -> Iterator[tuple[slice, Tensor]]:
        padded, step = F.pad(x, (0, 0, 0, 1)), max(256, TILE_ELEMENTS // (27 * x.shape[1]))
        for first in range(0, len(x), step):
            rows = slice(first, first + step)
            yield rows, padded.index_select(0, neighbours[rows].view(-1)).view(-1, 27 * x.shape[1])
