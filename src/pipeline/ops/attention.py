"""Window attention with a cRSE bias (CLIP-cRSE, Eq. 9-11).

    logit[h, i, j] = q_i . k_j / sqrt(d) + sum_s tables[s, bin_s(i, j), h] - penalty[h] * discrepancy[i, j]

`qkv` is (n, 3, heads, d), `tables` is (SIGNALS, BINS, heads), `penalty` is (heads,), and the result is (n, heads, d).
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.ops.kernels import kernels_for
from pipeline.ops.windows import LEVEL_BITS, Windows


def window_attention(qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows) -> Tensor:
    """The streaming form: no tensor of heads x tokens x tokens exists, forward or backward."""
    kernels = kernels_for(qkv)
    if kernels is None:
        return materialised_attention(qkv, tables, penalty, windows)
    return StreamingAttention.apply(qkv.contiguous(), tables.float(), penalty.float(), windows, kernels.attention)


def materialised_attention(
    qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows, extra_bias: Tensor | None = None
) -> Tensor:
    """The reference. `extra_bias` is (W, width, width, heads), for residuals that the kernels cannot express."""
    tokens = windows.tokens.long()
    filled = torch.arange(tokens.shape[1], device=qkv.device) < windows.sizes[:, None]
    bias = -penalty * windows.discrepancy[..., None]
    for table, level in zip(tables, windows.levels[tokens].int().unbind(2), strict=True):
        bins = (level[:, :, None] - level[:, None, :] + 256) >> LEVEL_BITS
        bias = bias + F.embedding(bins, table)
    if extra_bias is not None:
        bias = bias + extra_bias
    bias = bias.permute(0, 3, 1, 2).masked_fill(~filled[:, None, None, :], -torch.inf)

    q, k, v = qkv.index_select(0, tokens.flatten()).unflatten(0, tokens.shape).permute(2, 0, 3, 1, 4)
    weights = (q @ k.mT * q.shape[-1] ** -0.5 + bias).softmax(-1)
    attended = (weights.to(v.dtype) @ v).transpose(1, 2)[filled]
    return torch.empty_like(attended).index_copy(0, tokens[filled], attended)


class StreamingAttention(torch.autograd.Function):
    """Keeps the softmax normaliser of each token and head, from which the backward pass recomputes the weights."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows, kernels: Any) -> Tensor:
        out, softmax = kernels.forward(qkv, tables, penalty, windows)
        ctx.save_for_backward(qkv, tables, penalty, out, softmax)
        ctx.windows, ctx.kernels = windows, kernels
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *ctx.kernels.backward(grad.contiguous(), *ctx.saved_tensors, ctx.windows), None, None
