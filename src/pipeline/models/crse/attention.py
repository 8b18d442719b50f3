"""Window attention with the cRSE bias of Eq. 9, and the variants of it that the paper ablates."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.models.heads import Mlp
from pipeline.ops.attention import materialised_attention, window_attention
from pipeline.ops.dense import Linear
from pipeline.ops.windows import BINS, SIGNALS, Windows
from pipeline.settings.models import CrseSettings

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
        used = [settings.geometry_bias] * 3 + [settings.color_bias] * 3
        self.used = nn.Buffer(torch.tensor(used).float()[:, None, None], persistent=False)
        self.residual_mlp = Mlp(1, LATENT, heads) if settings.residual == "mlp" else None

        form = settings.coefficient
        fixed = form if not isinstance(form, str) else INITIAL_COEFFICIENT
        self.softplus = form in ("per_head", "softplus")
        start = torch.full(
            (heads if form == "per_head" else 1,), math.log(math.expm1(fixed)) if self.softplus else fixed
        )
        self.coefficient = nn.Parameter(start.float(), requires_grad=isinstance(form, str))

    def forward(self, x: Tensor, windows: Windows, tables: Tensor, penalty: Tensor) -> Tensor:
        """`tables` and `penalty` come from `fold_biases`."""
        qkv = self.qkv(x).unflatten(1, (3, self.heads, -1))
        extra_bias = None
        if self.residual_mlp is not None:
            extra_bias = self.residual_mlp(windows.discrepancy[..., None])
        elif self.settings.residual == "coupled":
            extra_bias = F.embedding(
                (windows.discrepancy * (BINS / 2)).long().clamp(0, BINS - 1),
                self.tables[:, SIGNALS].sum(0) @ self.readout,
            )

        if extra_bias is not None:
            attended = materialised_attention(qkv, tables, torch.zeros_like(penalty), windows, extra_bias)
        elif self.settings.attention == "materialised":
            attended = materialised_attention(qkv, tables, penalty, windows)
        else:
            attended = window_attention(qkv, tables, penalty, windows)
        return self.project(attended.flatten(1))


def fold_biases(layers: Sequence[CrseAttention]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each layer's tables with w_h folded in, and its penalty. A stage's layers go together, to save GPU launches."""
    first = layers[0]
    tables, readouts, coefficients = (
        torch.stack([getattr(layer, name) for layer in layers]) for name in ("tables", "readout", "coefficient")
    )
    with torch.autocast(tables.device.type, enabled=False):
        by_head = readouts.mT @ (tables[:, :, :SIGNALS].sum(1) * first.used).flatten(1, 2).mT
    penalties = (F.softplus(coefficients) if first.softplus else coefficients).expand(-1, first.heads)
    return zip(by_head.unflatten(2, (SIGNALS, BINS)).permute(0, 2, 3, 1), penalties, strict=True)
