"""The encoder, the decoder and the heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.models.base import BaseNetwork, Output
from pipeline.models.crse.attention import CrseAttention
from pipeline.models.crse.tokens import Level, Tokens, tokenize
from pipeline.models.heads import InstanceHead, mlp
from pipeline.ops.dense import GELU, Linear
from pipeline.ops.sparse_conv import sparse_conv, strided_conv, transposed_conv
from pipeline.ops.windows import Windows
from pipeline.records import Sample
from pipeline.settings.schema import CrseSettings


class Network(BaseNetwork):
    def __init__(self, settings: CrseSettings, classes: int, map_channels: int) -> None:
        super().__init__()
        self.settings = settings
        channels = settings.channels
        drop_rates = torch.linspace(0, settings.drop_path, sum(settings.depths)).split(list(settings.depths))
        steps = list(zip(channels, channels[1:], settings.strides, strict=False))

        self.stem = Stem(settings, map_channels)
        self.stages = nn.ModuleList(
            nn.ModuleList(Block(width, heads, float(rate), settings) for rate in rates)
            for width, heads, rates in zip(channels, settings.heads, drop_rates, strict=True)
        )
        self.downs = nn.ModuleList(Down(*step) for step in steps)
        self.ups = nn.ModuleList(Up(*step) for step in steps)
        self.norm = nn.LayerNorm(channels[0])
        self.semantic_head = mlp(channels[0], channels[0], classes)
        self.instance_head = InstanceHead(channels[0], settings.voxel_size)

    @property
    def classifier(self) -> nn.Module:
        return self.semantic_head[-1]

    def forward(self, samples: Sequence[Sample]) -> Output:
        tokens = tokenize(samples, self.settings, self.device, self.compute_dtype)
        x, skips = self.stem(tokens), []
        for stage, (blocks, level) in enumerate(zip(self.stages, tokens.levels, strict=True)):
            if stage:
                skips.append(x)
                x = self.downs[stage - 1](x, level)
            for index, block in enumerate(blocks.children()):
                x = block(x, level.windows[index % 2])
        for stage in reversed(range(len(skips))):
            x = self.ups[stage](x, skips[stage], tokens.levels[stage], tokens.levels[stage + 1])
        x = self.norm(x)
        return Output(tokens.of_point, x, self.semantic_head(x), self.instance_head(x))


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
        x = tokens.signals
        if self.narrow is not None and tokens.features is not None:
            image = self.narrow(tokens.features)
            # Unseen points count as zeros here, and unit-length features are brought to unit variance.
            image = image * (x[:, -1:] * tokens.features.shape[1] ** 0.5).to(image.dtype)
            x = torch.cat([x.to(image.dtype), image], 1)
        x = sparse_conv(F.pad(x, (0, self.padding)), self.weight, tokens.levels[0].grid.neighbours)
        return F.relu(self.norm(x))


class Block(nn.Module):
    def __init__(self, channels: int, heads: int, drop_rate: float, settings: CrseSettings) -> None:
        super().__init__()
        self.keep = 1 - drop_rate
        self.attention_norm, self.attention = nn.LayerNorm(channels), CrseAttention(channels, heads, settings)
        self.mlp_norm, self.mlp = nn.LayerNorm(channels), mlp(channels, 4 * channels, channels)

    def forward(self, x: Tensor, windows: Windows) -> Tensor:
        x = self._add(x, self.attention(self.attention_norm(x), windows))
        return self._add(x, self.mlp(self.mlp_norm(x)))

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        if not self.training or self.keep == 1:
            return x + branch
        return x + branch * branch.new_empty(len(x), 1).bernoulli_(self.keep).div_(self.keep)


class Down(nn.Module):
    def __init__(self, fine: int, coarse: int, stride: int) -> None:
        super().__init__()
        self.norm, self.weight = nn.LayerNorm(fine), _kernel(stride**3, fine, coarse, fan_in=stride**2 * fine)

    def forward(self, x: Tensor, parent: Level) -> Tensor:
        return strided_conv(self.norm(x), self.weight, parent.slots, len(parent.grid))


class Up(nn.Module):
    """A transposed convolution onto the skip, then a residual 3x3x3 convolution across the parents' borders."""

    def __init__(self, fine: int, coarse: int, stride: int) -> None:
        super().__init__()
        self.norm, self.weight = nn.LayerNorm(coarse), _kernel(coarse, stride**3, fine, fan_in=coarse)
        self.activate = nn.Sequential(nn.LayerNorm(fine), GELU())
        self.blend = _kernel(27, fine, fine, fan_in=9 * fine)

    def forward(self, x: Tensor, skip: Tensor, level: Level, parent: Level) -> Tensor:
        x = skip + transposed_conv(self.norm(x), self.weight, parent.slots)
        return x + sparse_conv(self.activate(x), self.blend, level.grid.neighbours)
