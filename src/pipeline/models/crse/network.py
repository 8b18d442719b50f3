"""The encoder, the decoder and the heads."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.models.base import BaseNetwork, Output
from pipeline.models.crse.attention import CrseAttention, fold_biases
from pipeline.models.crse.tokens import Level, Tokens, tokenize
from pipeline.models.heads import InstanceHead, Mlp
from pipeline.ops.dense import GELU, LayerNorm, Linear
from pipeline.ops.sparse_conv import sparse_conv, strided_conv, transposed_conv
from pipeline.ops.windows import Windows
from pipeline.records.samples import Sample
from pipeline.settings.models import CrseSettings


class Network(BaseNetwork):
    def __init__(self, settings: CrseSettings, classes: int, map_channels: int) -> None:
        super().__init__()
        self.settings = settings
        channels = settings.channels
        drop_rates = torch.linspace(0, settings.drop_path, sum(settings.depths)).split(list(settings.depths))
        steps = list(zip(channels, channels[1:], settings.strides, strict=False))

        self.stem = Stem(settings, map_channels)
        self.stages = nn.ModuleList(
            Stage(width, heads, rates.tolist(), settings)
            for width, heads, rates in zip(channels, settings.heads, drop_rates, strict=True)
        )
        self.downs = nn.ModuleList(Down(*step) for step in steps)
        self.ups = nn.ModuleList(Up(*step) for step in steps)
        self.norm = LayerNorm(channels[0])
        self.semantic_head = Mlp(channels[0], channels[0], classes)
        self.instance_head = InstanceHead(channels[0], settings.voxel_size)
        self.image_skips = nn.ModuleList(
            Linear(map_channels, width, bias=False) for width in channels if settings.image_skips
        )

    @property
    def classifier(self) -> nn.Module:
        return self.semantic_head[-1]

    def forward(self, samples: Sequence[Sample]) -> Output:
        return self.run(tokenize(samples, self.settings, self.device, self.compute_dtype))

    def run(self, tokens: Tokens) -> Output:
        x, skips = self.stem(tokens), []
        for stage, (blocks, level) in enumerate(zip(self.stages, tokens.levels, strict=True)):
            if stage:
                x = self.downs[stage - 1](x, level)
            x = blocks(x, level)
            skips.append(self._with_image(x, stage, level))
        x = skips.pop()
        for stage in reversed(range(len(skips))):
            x = self.ups[stage](x, skips[stage], tokens.levels[stage], tokens.levels[stage + 1])
        x = self.norm(x)
        return Output(tokens.of_point, x, self.semantic_head(x), self.instance_head(x))

    def _with_image(self, x: Tensor, stage: int, level: Level) -> Tensor:
        """As in DITR, the decoder gets the image features again at every scale."""
        if not self.image_skips or level.features is None:
            return x
        return x + self.image_skips[stage](level.features) * level.features.shape[1] ** 0.5


def _kernel(*shape: int, fan_in: float) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * (3 * fan_in) ** -0.5)


class Stem(nn.Module):
    """Eq. 5 averaged over each voxel, then a 3x3x3 convolution."""

    def __init__(self, settings: CrseSettings, map_channels: int) -> None:
        super().__init__()
        self.narrow: nn.Module | None = None
        inputs = 10 if settings.normals else 7
        if settings.image_input and settings.image_width == "full":
            self.narrow, inputs = nn.Identity(), inputs + map_channels
        elif settings.image_input:
            width = int(settings.image_width)
            self.narrow, inputs = Linear(map_channels, width, bias=False), inputs + width
        self.padding = -inputs % 8  # rows of whole vector registers
        self.weight = _kernel(27, inputs + self.padding, settings.channels[0], fan_in=9 * inputs)
        self.norm = nn.BatchNorm1d(settings.channels[0])

    def forward(self, tokens: Tokens) -> Tensor:
        x, features = tokens.signals, tokens.levels[0].features
        if self.narrow is not None and features is not None:
            image = self.narrow(features)
            # Unseen points count as zeros here, and unit-length features are brought to unit variance.
            image = image * (x[:, -1:] * features.shape[1] ** 0.5).to(image.dtype)
            x = torch.cat([x.to(image.dtype), image], 1)
        x = sparse_conv(F.pad(x, (0, self.padding)), self.weight, tokens.levels[0].grid.neighbours)
        return F.relu(self.norm(x))


class Stage(nn.ModuleList):
    """Blocks on plain and shifted windows in turn. In training, each token skips each branch at its block's rate."""

    def __init__(self, channels: int, heads: int, drop_rates: list[float], settings: CrseSettings) -> None:
        super().__init__(Block(channels, heads, settings) for _ in drop_rates)
        self.keep = nn.Buffer(1 - torch.tensor(drop_rates)[:, None, None, None], persistent=False)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        blocks: list[Any] = list(self)
        gates: Iterable[Sequence[Tensor | None]] = [(None, None)] * len(blocks)
        if self.training:
            kept = torch.rand(len(blocks), 2, len(x), 1, device=x.device) < self.keep
            gates = (each.unbind() for each in (kept / self.keep).to(x.dtype))
        biases = fold_biases([block.attention for block in blocks])
        for index, (block, bias, gate) in enumerate(zip(blocks, biases, gates, strict=True)):
            x = block(x, level.windows[index % 2], bias, gate)
        return x


class Block(nn.Module):
    def __init__(self, channels: int, heads: int, settings: CrseSettings) -> None:
        super().__init__()
        self.attention_norm, self.attention = LayerNorm(channels), CrseAttention(channels, heads, settings)
        self.mlp_norm, self.mlp = LayerNorm(channels), Mlp(channels, 4 * channels, channels)

    def forward(
        self, x: Tensor, windows: Windows, bias: tuple[Tensor, Tensor], gates: Sequence[Tensor | None]
    ) -> Tensor:
        x = _add(x, self.attention(self.attention_norm(x), windows, *bias), gates[0])
        return _add(x, self.mlp(self.mlp_norm(x)), gates[1])


def _add(x: Tensor, branch: Tensor, gate: Tensor | None) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return x + branch if gate is None else torch.addcmul(x, branch, gate)


class Down(nn.Module):
    def __init__(self, fine: int, coarse: int, stride: int) -> None:
        super().__init__()
        self.norm, self.weight = LayerNorm(fine), _kernel(stride**3, fine, coarse, fan_in=stride**2 * fine)

    def forward(self, x: Tensor, parent: Level) -> Tensor:
        return strided_conv(self.norm(x), self.weight, parent.slots, len(parent.grid))


class Up(nn.Module):
    """A transposed convolution onto the skip, then a residual 3x3x3 convolution across the parents' borders."""

    def __init__(self, fine: int, coarse: int, stride: int) -> None:
        super().__init__()
        self.norm, self.weight = LayerNorm(coarse), _kernel(coarse, stride**3, fine, fan_in=coarse)
        self.activate = nn.Sequential(LayerNorm(fine), GELU())
        self.blend = _kernel(27, fine, fine, fan_in=9 * fine)

    def forward(self, x: Tensor, skip: Tensor, level: Level, parent: Level) -> Tensor:
        x = skip + transposed_conv(self.norm(x), self.weight, parent.slots)
        return x + sparse_conv(self.activate(x), self.blend, level.grid.neighbours)
