"""The encoder and the decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.models.backbones.crse.attention import Bias, CrseAttention, fold_biases
from pipeline.models.backbones.crse.replay import run_stage
from pipeline.models.backbones.crse.tokens import HEIGHTS, Level, Tokens, tokenize
from pipeline.models.base import Backbone, Features
from pipeline.models.layers import Mlp
from pipeline.ops.dense import GELU, LayerNorm, Linear
from pipeline.ops.sparse_conv import sparse_conv, strided_conv, transposed_conv
from pipeline.ops.windows import Windows
from pipeline.records.samples import Sample
from pipeline.settings.models import CrseSettings

KERNEL_VOXELS = 27  # in a 3x3x3 convolution
SURFACE_VOXELS = 9  # of those, how many a flat surface fills
MLP_RATIO = 4
VECTOR_LANES = 8  # floats in a CPU's vector register

Gates = Sequence[Tensor | None]  # a factor for each token, for a block's attention and for its MLP


class Network(Backbone):
    """Its tokens are the voxels of the finest stage."""

    def __init__(self, settings: CrseSettings, map_channels: int) -> None:
        super().__init__()
        self.settings = settings
        self.map_channels = map_channels
        channels = settings.channels
        self.width = channels[0]
        drop_rates = torch.linspace(0, settings.drop_path, sum(settings.depths))
        rates_by_stage = drop_rates.split(list(settings.depths))
        steps = list(zip(channels, channels[1:], settings.strides, strict=False))

        self.stem = Stem(settings, map_channels)
        self.stages = nn.ModuleList(
            Stage(width, heads, rates.tolist(), settings)
            for width, heads, rates in zip(channels, settings.heads, rates_by_stage, strict=True)
        )
        self.downs = nn.ModuleList(Down(*step) for step in steps)
        self.ups = nn.ModuleList(Up(*step) for step in steps)
        self.norm = LayerNorm(self.width)
        self.image_skips = nn.ModuleList()

    def add_optional_layers(self) -> None:
        if self.settings.image_skips:
            self.image_skips.extend(Linear(self.map_channels, width, bias=False) for width in self.settings.channels)

    def forward(self, samples: Sequence[Sample]) -> Features:
        tokens = tokenize(samples, self.settings, self.device, self.compute_dtype)
        skips = self._encode(self.stem(tokens), tokens.levels)
        return Features(self.norm(self._decode(skips, tokens.levels)), tokens.of_point, tokens.sizes)

    def _encode(self, x: Tensor, levels: list[Level]) -> list[Tensor]:
        """What each stage hands to the decoder, finest first."""
        skips = []
        for stage, (blocks, level) in enumerate(zip(self.stages, levels, strict=True)):
            if stage:
                x = self.downs[stage - 1](x, level)
            x = blocks(x, level)
            skips.append(self._with_image(x, stage, level))
        return skips

    def _decode(self, skips: list[Tensor], levels: list[Level]) -> Tensor:
        x = skips[-1]
        for stage in reversed(range(len(self.ups))):
            x = self.ups[stage](x, skips[stage], levels[stage], levels[stage + 1])
        return x

    def _with_image(self, x: Tensor, stage: int, level: Level) -> Tensor:
        """As in DITR, the decoder gets the image features again at every scale."""
        if not self.image_skips or level.features is None:
            return x
        return x + self.image_skips[stage](level.features) * level.features.shape[1] ** 0.5


def _kernel(*shape: int, fan_in: float) -> nn.Parameter:
    """With the variance that torch gives a linear layer of that many inputs."""
    return nn.Parameter(torch.randn(shape) * (3 * fan_in) ** -0.5)


class Stem(nn.Module):
    """Eq. 5 averaged over each voxel, then a 3x3x3 convolution."""

    def __init__(self, settings: CrseSettings, map_channels: int) -> None:
        super().__init__()
        inputs = 7 + 3 * settings.normals + len(HEIGHTS) * settings.height  # the columns of `Tokens.signals`
        self.narrow: nn.Module | None = None
        self.image_norm: nn.Module | None = None
        if settings.image_input:
            is_full = settings.image_width == "full"
            width = map_channels if is_full else int(settings.image_width)
            self.narrow = nn.Identity() if is_full else Linear(map_channels, width, bias=False)
            self.image_norm = nn.BatchNorm1d(width, affine=False) if settings.image_norm else None
            inputs += width
        self.padding = -inputs % VECTOR_LANES
        self.weight = _kernel(
            KERNEL_VOXELS, inputs + self.padding, settings.channels[0], fan_in=SURFACE_VOXELS * inputs
        )
        self.norm = nn.BatchNorm1d(settings.channels[0])

    def forward(self, tokens: Tokens) -> Tensor:
        x = tokens.signals
        finest = tokens.levels[0]
        if self.narrow is not None and finest.features is not None:
            image = self.narrow(finest.features)
            # Unseen points count as zeros here, and unit-length features are brought to unit variance.
            if self.image_norm is None:
                image = image * (tokens.seen * finest.features.shape[1] ** 0.5).to(image.dtype)
            else:
                image = _where_seen(self.image_norm, image * finest.features.shape[1] ** 0.5, tokens.seen)
            x = torch.cat([x.to(image.dtype), image], 1)
        x = sparse_conv(F.pad(x, (0, self.padding)), self.weight, finest.grid.neighbours)
        return F.relu(self.norm(x))


def _where_seen(norm: nn.Module, image: Tensor, seen: Tensor) -> Tensor:
    """Frozen features share a large mean, which would fill every gradient. Unseen tokens stay out of its estimate."""
    rows = seen[:, 0].nonzero()[:, 0]
    if len(rows) < 1 + norm.training:  # a norm cannot train on one row
        return image * 0
    return torch.zeros_like(image).index_copy(0, rows, (norm(image[rows]) * seen[rows]).to(image.dtype))


class Stage(nn.ModuleList):
    """Blocks on plain and shifted windows in turn. In training, each token skips each branch at its block's rate."""

    def __init__(self, channels: int, heads: int, drop_rates: list[float], settings: CrseSettings) -> None:
        super().__init__(Block(channels, heads, settings) for _ in drop_rates)
        self.settings = settings
        self.keep = nn.Buffer(1 - torch.tensor(drop_rates)[:, None, None, None], persistent=False)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        return run_stage(self, x, level.windows, self._gates(x) if self.training else None)

    def attend(self, x: Tensor, windows: list[Windows], gates: Tensor | None) -> Tensor:
        """It draws no random number and never waits for a GPU, so a CUDA graph can hold it."""
        blocks: list[Any] = list(self)
        biases = fold_biases([block.attention for block in blocks])
        for index, (block, bias) in enumerate(zip(blocks, biases, strict=True)):
            x = block(x, windows[index % 2], bias, (None, None) if gates is None else gates[index].unbind())
        return x

    def _gates(self, x: Tensor) -> Tensor:
        """(blocks, 2, T, 1)"""
        kept = torch.rand(len(self), 2, len(x), 1, device=x.device) < self.keep
        return (kept / self.keep).to(x.dtype)


class Block(nn.Module):
    def __init__(self, channels: int, heads: int, settings: CrseSettings) -> None:
        super().__init__()
        self.attention_norm = LayerNorm(channels)
        self.attention = CrseAttention(channels, heads, settings)
        self.mlp_norm = LayerNorm(channels)
        self.mlp = Mlp(channels, MLP_RATIO * channels, channels)

    def forward(self, x: Tensor, windows: Windows, bias: Bias, gates: Gates) -> Tensor:
        attention_gate, mlp_gate = gates
        x = _add(x, self.attention(self.attention_norm(x), windows, bias), attention_gate)
        return _add(x, self.mlp(self.mlp_norm(x)), mlp_gate)


def _add(x: Tensor, branch: Tensor, gate: Tensor | None) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return x + branch if gate is None else torch.addcmul(x, branch, gate)


class Down(nn.Module):
    def __init__(self, fine: int, coarse: int, stride: int) -> None:
        super().__init__()
        self.norm = LayerNorm(fine)
        self.weight = _kernel(stride**3, fine, coarse, fan_in=stride**2 * fine)

    def forward(self, x: Tensor, parent: Level) -> Tensor:
        return strided_conv(self.norm(x), self.weight, parent.slots, len(parent.grid))


class Up(nn.Module):
    """A transposed convolution onto the skip, then a residual 3x3x3 convolution across the parents' borders."""

    def __init__(self, fine: int, coarse: int, stride: int) -> None:
        super().__init__()
        self.norm = LayerNorm(coarse)
        self.weight = _kernel(coarse, stride**3, fine, fan_in=coarse)
        self.activate = nn.Sequential(LayerNorm(fine), GELU())
        self.blend = _kernel(KERNEL_VOXELS, fine, fine, fan_in=SURFACE_VOXELS * fine)

    def forward(self, x: Tensor, skip: Tensor, level: Level, parent: Level) -> Tensor:
        x = skip + transposed_conv(self.norm(x), self.weight, parent.slots)
        return x + sparse_conv(self.activate(x), self.blend, level.grid.neighbours)
