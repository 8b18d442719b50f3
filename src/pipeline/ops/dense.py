"""Dense layers for inputs whose number of rows changes with every batch.

On the CPU, oneDNN generates code for each new shape of a 16-bit product, which takes about as long as running it. So
those products run on a few pieces whose row counts are powers of two.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.ops.cpu import gelu as cpu_gelu
from pipeline.ops.cpu.lanes import LANES
from pipeline.ops.kernels import kernels_for

MIN_ROWS = 256  # of a padded piece
CACHED_ROWS = 2048
PADDED_SHARE = 8  # the last rows are padded to one piece once they are at most an eighth of all
ONEDNN_PRODUCT = 1 << 25  # multiplications, from which generating code for a float32 product pays


class Linear(nn.Linear):
    def forward(self, x: Tensor, gelu_first: bool = False) -> Tensor:
        return linear(x, self.weight, self.bias, gelu_first)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight, self.bias, self.eps)


class GELU(nn.Module):
    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return CpuGelu.apply(x) if x.is_cpu else F.gelu(x)


def compute_dtype(x: Tensor) -> torch.dtype:
    kind = x.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    if kernels_for(x) == "triton":
        from pipeline.ops.gpu import norm

        return norm.LayerNorm.apply(x.contiguous(), gain, bias, eps)
    if x.is_cpu and x.dtype != torch.float32:
        return NarrowLayerNorm.apply(x, gain, bias, eps)
    # On a GPU, torch takes no mix of types, and autocast would leave the result in float32.
    return F.layer_norm(x.float(), gain.shape, gain.float(), bias.float(), eps).to(x.dtype)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu_first: bool = False) -> Tensor:
    dtype = compute_dtype(x)
    if dtype == torch.float32 and _suits_onednn(x, weight):
        return torch.ops.mkldnn._linear_pointwise(_gelu(x) if gelu_first else x, weight, bias, "none", [], "")
    if not x.is_cpu or x.ndim != 2 or (dtype == torch.float32 and not gelu_first):
        return F.linear(GELU.forward(x) if gelu_first else x, weight, bias)
    return PiecewiseLinear.apply(x.to(dtype), weight, bias, gelu_first)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    """torch gives float32 products to MKL, which runs at under half of oneDNN's speed on AMD's processors."""
    is_long = x.numel() * len(weight) >= ONEDNN_PRODUCT
    return is_long and x.is_cpu and not torch.is_grad_enabled() and torch.backends.mkldnn.is_available()


def gathered(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]`, several times faster on the CPU, forward and backward."""
    return x.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def row_pieces(x: Tensor, longest: int = 1 << 30, fill: int = 0) -> Iterator[tuple[slice, Tensor]]:
    """Runs of rows whose counts are powers of two. The last is padded to one with `fill`, wasting under an eighth."""
    first = 0
    while (left := len(x) - first) > 0:
        size = min(1 << (left.bit_length() - 1), longest)
        if size < left < longest and left <= max(MIN_ROWS, len(x) // PADDED_SHARE):
            size = max(2 * size, MIN_ROWS)
        rows = slice(first, first + size)
        yield rows, x[rows] if size <= left else F.pad(x[rows], (0, 0, 0, size - left), value=fill)
        first += size


def _pieces(x: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """In float32 any number of rows will do, so the pieces only keep what is made of them in the processor's cache."""
    if x.dtype != torch.float32:
        return row_pieces(x)
    return ((rows := slice(first, first + CACHED_ROWS), x[rows]) for first in range(0, len(x), CACHED_ROWS))


def product_into(out: Tensor, piece: Tensor, weight: Tensor, bias: Tensor | None = None) -> None:
    """`out` lacks the rows that pad `piece`."""
    target = out if len(out) == len(piece) else None
    result = torch.mm(piece, weight, out=target) if bias is None else torch.addmm(bias, piece, weight, out=target)
    if target is None:
        out.copy_(result[: len(out)])


class PiecewiseLinear(torch.autograd.Function):
    """A GELU before it is computed again in the backward pass, as its output is a block's largest tensor."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, gelu_first: bool) -> Tensor:
        weight = weight.to(x.dtype)
        bias = None if bias is None else bias.to(x.dtype)
        ctx.save_for_backward(x, weight)
        ctx.gelu_first = gelu_first
        out = x.new_empty(len(x), len(weight))
        for rows, piece in _pieces(x):
            product_into(out[rows], _gelu(piece) if gelu_first else piece, weight.T, bias)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        d_x = x.new_empty(x.shape) if ctx.needs_input_grad[0] else None
        d_weight = torch.zeros(weight.shape)
        for (rows, piece), (_, inputs) in zip(_pieces(grad.contiguous()), _pieces(x), strict=True):
            d_weight += piece.T @ (_gelu(inputs) if ctx.gelu_first else inputs)
            if d_x is not None and ctx.gelu_first:
                d_x[rows] = _gelu_backward(piece @ weight, inputs)[: len(d_x[rows])]
            elif d_x is not None:
                product_into(d_x[rows], piece, weight)
        d_bias = grad.sum(0).float() if ctx.needs_input_grad[2] else None
        return d_x, d_weight, d_bias, None


class NarrowLayerNorm(torch.autograd.Function):
    """torch's backward pass sums the gain's and the bias's gradients in 16 bits, which ruins them over many rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> Tensor:
        out, mean, scale = torch.native_layer_norm(x, gain.shape, gain, bias, eps)
        ctx.save_for_backward(x, mean, scale, gain, bias)
        ctx.eps = eps
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, mean, scale, gain, bias = ctx.saved_tensors
        only_x = [True, False, False]
        d_x, _, _ = torch.ops.aten.native_layer_norm_backward(grad, x, gain.shape, mean, scale, gain, bias, only_x)
        d_gain = F.layer_norm(x, gain.shape, eps=ctx.eps).mul_(grad).sum(0).float()
        d_bias = grad.sum(0).float()
        return d_x, d_gain, d_bias, None


class CpuGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return _gelu(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _gelu_backward(grad, *ctx.saved_tensors)


def _gelu(x: Tensor) -> Tensor:
    return cpu_gelu.gelu(x) if _suits_lanes(x) else F.gelu(x)


def _gelu_backward(grad: Tensor, x: Tensor) -> Tensor:
    return cpu_gelu.gelu_backward(grad, x) if _suits_lanes(x) else torch.ops.aten.gelu_backward(grad, x)


def _suits_lanes(x: Tensor) -> bool:
    return x.numel() % LANES == 0 and x.element_size() <= 4
