"""Window attention with the cRSE bias of Eq. 9, and the variants of it that the paper ablates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.models.layers import Mlp
from pipeline.ops.attention import materialised_attention, window_attention
from pipeline.ops.dense import Linear
from pipeline.ops.windows import BINS, SIGNALS, Windows
from pipeline.settings.models import CrseSettings

LATENT = 16  # channels that t_Q and t_K share
INITIAL_TABLE_SPREAD = 0.02
INITIAL_COEFFICIENT = 0.5
MAX_DISCREPANCY = 2  # 1 - the cosine of opposite features


class Bias(NamedTuple):
    tables: Tensor  # (SIGNALS, BINS, heads), with w_h folded in
    penalty: Tensor  # (heads,) what a unit of discrepancy takes from a logit


class CrseAttention(nn.Module):
    def __init__(self, channels: int, heads: int, settings: CrseSettings) -> None:
        super().__init__()
        self.heads = heads
        self.settings = settings
        self.qkv = Linear(channels, 3 * channels)
        self.project = Linear(channels, channels)
        # t_Q and t_K, with a seventh table in which the coupled form treats the discrepancy as one more signal.
        self.tables = nn.Parameter(INITIAL_TABLE_SPREAD * torch.randn(2, SIGNALS + 1, BINS, LATENT))
        self.readout = nn.Parameter(torch.randn(LATENT, heads))  # w_h
        used = [settings.geometry_bias] * 3 + [settings.color_bias] * 3
        self.used = nn.Buffer(torch.tensor(used).float()[:, None, None], persistent=False)
        self.residual_mlp = Mlp(1, LATENT, heads) if settings.residual == "mlp" else None
        self.softplus = settings.coefficient in ("per_head", "softplus")
        self.coefficient = self._initial_coefficient(settings.coefficient)

    def _initial_coefficient(self, form: str | float) -> nn.Parameter:
        if not isinstance(form, str):
            return nn.Parameter(torch.full((1,), float(form)), requires_grad=False)
        value = math.log(math.expm1(INITIAL_COEFFICIENT)) if self.softplus else INITIAL_COEFFICIENT
        return nn.Parameter(torch.full((self.heads if form == "per_head" else 1,), value))

    def forward(self, x: Tensor, windows: Windows, bias: Bias) -> Tensor:
        qkv = self.qkv(x).unflatten(1, (3, self.heads, -1))
        if self.settings.streams:
            attended = window_attention(qkv, bias.tables, bias.penalty, windows)
        elif (pair_bias := self._ablated_residual(windows)) is not None:
            attended = materialised_attention(qkv, bias.tables, torch.zeros_like(bias.penalty), windows, pair_bias)
        else:
            attended = materialised_attention(qkv, bias.tables, bias.penalty, windows)
        return self.project(attended.flatten(1))

    def _ablated_residual(self, windows: Windows) -> Tensor | None:
        """A bias for each pair and head, in the forms that are no multiple of the discrepancy."""
        if self.residual_mlp is not None:
            return self.residual_mlp(windows.discrepancy[..., None])
        if self.settings.residual == "coupled":
            bins = (windows.discrepancy * (BINS / MAX_DISCREPANCY)).long().clamp(0, BINS - 1)
            return F.embedding(bins, self.tables[:, SIGNALS].sum(0) @ self.readout)
        return None


def fold_biases(layers: Sequence[CrseAttention]) -> list[Bias]:
    """A stage's layers go together, to save GPU launches."""
    first = layers[0]
    tables = torch.stack([layer.tables for layer in layers])
    readouts = torch.stack([layer.readout for layer in layers])
    coefficients = torch.stack([layer.coefficient for layer in layers])
    with torch.autocast(tables.device.type, enabled=False):
        latent = tables[:, :, :SIGNALS].sum(1) * first.used  # (layers, SIGNALS, BINS, LATENT)
        by_head = readouts.mT @ latent.flatten(1, 2).mT
    folded = by_head.unflatten(2, (SIGNALS, BINS)).permute(0, 2, 3, 1)
    penalties = (F.softplus(coefficients) if first.softplus else coefficients).expand(-1, first.heads)
    return list(map(Bias, folded, penalties))
