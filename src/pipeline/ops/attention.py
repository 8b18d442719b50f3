"""Window attention with a cRSE bias (CLIP-cRSE, Eq. 9-11).

    logit[h, i, j] = q_i . k_j / sqrt(d) + sum_s tables[s, bin_s(i, j), h] - penalty[h] * discrepancy[i, j]

`qkv` is (n, 3, heads, d), `tables` is (SIGNALS, BINS, heads), `penalty` is (heads,), and the result is (n, heads, d).
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from pipeline.ops.cpu import attention as cpu_attention
from pipeline.ops.kernels import kernels_for, tile_elements
from pipeline.ops.windows import LEVEL_BITS, LEVELS, Windows


def window_attention(qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows) -> Tensor:
    """The streaming form: no tensor of heads x tokens x tokens exists, forward or backward."""
    kernels: ModuleType
    match kernels_for(qkv):
        case "numba":
            kernels = cpu_attention
        case "triton":
            from pipeline.ops.gpu import attention as gpu_attention

            kernels = gpu_attention
        case "torch":
            return recomputed_attention(qkv, tables, penalty, windows)
    return StreamingAttention.apply(qkv.contiguous(), tables.float(), penalty.float(), windows, kernels)


def materialised_attention(
    qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows, extra_bias: Tensor | None = None
) -> Tensor:
    """The reference. `extra_bias` is (W, width, width, heads), for residuals that the kernels cannot express."""
    return _by_token(_attend(qkv, tables, penalty, windows, extra_bias), windows)


def recomputed_attention(qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows) -> Tensor:
    """The reference on some windows at a time, run again in the backward pass, so that no weights are kept."""
    logits_per_window = qkv.shape[2] * windows.tokens.shape[1] ** 2
    attended = [
        checkpoint(_attend, qkv, tables, penalty, some, use_reentrant=False, preserve_rng_state=False)
        for some in windows.split(max(1, tile_elements(qkv) // logits_per_window))
    ]
    return _by_token(torch.cat(attended), windows)


def _attend(qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows, extra_bias: Tensor | None = None) -> Tensor:
    """(W, width, heads, d): the result for each slot of each window."""
    tokens = windows.tokens.long()
    bias = -penalty * windows.discrepancy[..., None]
    for table, level in zip(tables, windows.levels[tokens].int().unbind(2), strict=True):
        bins = (level[:, :, None] - level[:, None, :] + LEVELS) >> LEVEL_BITS
        bias = bias + F.embedding(bins, table)
    if extra_bias is not None:
        bias = bias + extra_bias
    bias = bias.permute(0, 3, 1, 2).masked_fill(~windows.filled[:, None, None, :], -torch.inf)

    q, k, v = qkv.index_select(0, tokens.flatten()).unflatten(0, tokens.shape).permute(2, 0, 3, 1, 4)
    weights = (q @ k.mT * q.shape[-1] ** -0.5 + bias).softmax(-1)
    return (weights.to(v.dtype) @ v).transpose(1, 2)


def _by_token(by_slot: Tensor, windows: Windows) -> Tensor:
    filled = windows.filled
    rows = by_slot[filled]
    return torch.empty_like(rows).index_copy(0, windows.tokens[filled].long(), rows)


class StreamingAttention(torch.autograd.Function):
    """Keeps the softmax normaliser of each token and head, from which the backward pass recomputes the weights."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, tables: Tensor, penalty: Tensor, windows: Windows, kernels: Any) -> Tensor:
        out, softmax = kernels.forward(qkv, tables, penalty, windows)
        ctx.save_for_backward(qkv, tables, penalty, out, softmax)
        ctx.windows = windows
        ctx.kernels = kernels
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *ctx.kernels.backward(grad.contiguous(), *ctx.saved_tensors, ctx.windows), None, None
