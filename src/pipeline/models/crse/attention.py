"""Window attention with the cRSE bias of Eq. 9, and the variants of it that the paper ablates."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.models.heads import mlp
from pipeline.ops.attention import materialised_attention, window_attention
from pipeline.ops.dense import Linear
from pipeline.ops.windows import BINS, SIGNALS, Windows
from pipeline.settings.schema import CrseSettings

LATENT = 16  # the width that t_Q and t_K share
INITIAL_COEFFICIENT = 0.5


class CrseAttention(nn.Module):
    def __init__(self, channels: int, heads: int, settings: CrseSettings) -> None:
        super().__init__()
        self.heads, self.settings = heads, settings
        self.qkv, self.project = Linear(channels, 3 * channels), Linear(channels, channels)
        # t_Q and t_K, with a seventh table in which the coupled form treats the discrepancy as one more signal.
        self.tables = nn.Parameter(0.02 * torch.randn(2, SIGNALS + 1, BINS, LATENT))
        self.readout = nn.Parameter(torch.randn(LATENT, heads))  # w_h
        used = [settings.geometry_bias] * 3 + [settings.color_bias] * 3 + [settings.residual == "coupled"]
        self.used = nn.Buffer(torch.tensor(used).float()[:, None, None], persistent=False)
        self.residual_mlp = mlp(1, LATENT, heads) if settings.residual == "mlp" else None

        form = settings.coefficient
        fixed = form if not isinstance(form, str) else INITIAL_COEFFICIENT
        self.softplus = form in ("per_head", "softplus")
        start = torch.full(
            (heads if form == "per_head" else 1,), math.log(math.expm1(fixed)) if self.softplus else fixed
        )
        self.coefficient = nn.Parameter(start.float(), requires_grad=isinstance(form, str))

    def forward(self, x: Tensor, windows: Windows) -> Tensor:
        qkv = self.qkv(x).unflatten(1, (3, self.heads, -1))
        with torch.autocast(x.device.type, enabled=False):
            tables = (self.tables.sum(0) * self.used) @ self.readout
        penalty = (F.softplus(self.coefficient) if self.softplus else self.coefficient).expand(self.heads)

        extra_bias = None
        if self.residual_mlp is not None:
            extra_bias = self.residual_mlp(windows.discrepancy[..., None])
        elif self.settings.residual == "coupled":
            extra_bias = F.embedding((windows.discrepancy * (BINS / 2)).long().clamp(0, BINS - 1), tables[SIGNALS])

        if extra_bias is not None:
            attended = materialised_attention(qkv, tables[:SIGNALS], torch.zeros_like(penalty), windows, extra_bias)
        elif self.settings.attention == "materialised":
            attended = materialised_attention(qkv, tables[:SIGNALS], penalty, windows)
        else:
            attended = window_attention(qkv, tables[:SIGNALS], penalty, windows)
        return self.project(attended.flatten(1))
