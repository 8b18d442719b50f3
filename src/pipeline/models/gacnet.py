"""LT-CM-GACNet++: dynamic EdgeConv layers whose features query the image features of each point's neighbours.

A batch's blocks lie end to end without padding, so no padded point can reach a search, a norm, a pool or a loss.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.lifting.catalogue import ENCODERS
from pipeline.lifting.hub import published_file
from pipeline.models.base import BaseNetwork, Output, joined
from pipeline.ops.dense import Linear
from pipeline.ops.edge_conv import edge_conv, nearest_neighbours
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.records.samples import Sample
from pipeline.settings.models import GacnetSettings

IMAGE_WIDTH = 128
BACKBONE = ENCODERS["mobilenetv3"]


class Network(BaseNetwork):
    def __init__(self, settings: GacnetSettings, classes: int, map_channels: int) -> None:
        super().__init__()
        self.settings = settings
        width, widths = settings.width, (9, *settings.channels)
        self.edge_convs = nn.ModuleList(map(EdgeConv, widths, widths[1:]))
        self.geometry = _layer(sum(settings.channels), width)

        self.backbone = PatchBackbone() if settings.rgb == "patches" else None
        if settings.rgb != "none":
            self.image = _layer(self.backbone.channels if self.backbone else map_channels, IMAGE_WIDTH)
            self.fusion = (CrossModalAttention if settings.fusion == "attention" else Concatenation)(width)

        self.refine = _layer(width, width)
        # The head's first layer, split into its halves for the point and for the block's descriptor.
        self.local, self.context = Linear(width, width, bias=False), Linear(width, width, bias=False)
        self.head = nn.Sequential(
            *(nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(settings.dropout)),
            *(_layer(width, width // 2), nn.Dropout(settings.dropout)),
            Linear(width // 2, classes),
        )

    @property
    def classifier(self) -> nn.Module:
        return self.head[-1]

    def load_pretrained(self) -> None:
        if self.backbone is not None:
            self.backbone.load_state_dict(PatchBackbone(pretrained=True).state_dict())

    def forward(self, samples: Sequence[Sample]) -> Output:
        sizes, device = [len(sample.xyz) for sample in samples], self.device
        # Blocks are centred sideways only: height above the floor tells a table from a seat.
        xyz = joined([sample.xyz - sample.xyz.mean(0) * (1, 1, 0) for sample in samples], device).float()
        normal, rgb = joined([s.normal for s in samples], device), joined([s.rgb for s in samples], device)

        spatial = nearest_neighbours(xyz, sizes, self.settings.neighbours)
        x, scales = torch.cat([xyz, normal, rgb * 2 - 1], 1), []
        for index, layer in enumerate(self.edge_convs):
            x = layer(x, nearest_neighbours(x, sizes, self.settings.neighbours) if index else spatial)
            scales.append(x)
        fused = self.geometry(torch.cat(scales, 1))

        if self.settings.rgb != "none":
            seen = joined([sample.links.count > 0 for sample in samples], device)
            fused = self.fusion(fused, self._image_features(samples, seen), seen, spatial, sizes)

        refined = self.refine(fused)
        descriptors = torch.stack([block.max(0).values for block in refined.split(sizes)])
        block_of_point = torch.repeat_interleave(torch.tensor(sizes, device=device), output_size=len(xyz))
        logits = self.head(self.local(refined) + self.context(descriptors).index_select(0, block_of_point))
        return Output(torch.arange(len(xyz), device=device), fused, logits)

    def _image_features(self, samples: Sequence[Sample], seen: Tensor) -> Tensor:
        """(n, IMAGE_WIDTH), zero for unseen points, which stay out of the norms."""
        features = torch.zeros(len(seen), IMAGE_WIDTH, dtype=self.compute_dtype, device=self.device)
        rows = seen.nonzero()[:, 0]
        if len(rows) < 1 + self.training:  # a norm cannot train on one row
            return features
        if self.backbone is not None:
            raw = self.backbone(joined([sample.patches for sample in samples], self.device)[rows])
        else:  # a block touches few patches, so lifting it on the host beats sending its scene's maps
            lifted = [lift_points(torch.as_tensor(s.maps), DeviceLinks.of(s.links, "cpu")) for s in samples]
            raw = torch.cat(lifted).to(self.device)[rows]
        return features.index_copy(0, rows, self.image(raw).to(features.dtype))


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


class EdgeConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = Linear(2 * inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        return edge_conv(x, neighbours, self.linear.weight, self.norm)


class PatchBackbone(nn.Module):
    """Eq. 7: a trainable MobileNetV3-small, up to its last convolution."""

    def __init__(self, pretrained: bool = False) -> None:
        import timm  # slow, and only this form needs it

        super().__init__()
        overlay = {"file": str(published_file(BACKBONE))} if pretrained else None
        net: Any = timm.create_model(
            BACKBONE.model, pretrained, pretrained_cfg_overlay=overlay, features_only=True, out_indices=[-1]
        )
        self.net = net
        self.channels: int = net.feature_info.channels()[0]
        config = net.pretrained_cfg
        self.mean, self.std = (nn.Buffer(255 * torch.tensor(config[key]), persistent=False) for key in ("mean", "std"))

    def forward(self, patches: Tensor) -> Tensor:
        return self.net(((patches - self.mean) / self.std).permute(0, 3, 1, 2))[0].mean((2, 3))


class CrossModalAttention(nn.Module):
    """Eq. 8-10: F = 2f + the attention sum over the spatial neighbours that some view sees."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            nn.Sequential(Linear(inputs, width), nn.ReLU(), Linear(width, width))
            for inputs in (width, IMAGE_WIDTH, IMAGE_WIDTH)
        )

    def forward(self, f: Tensor, g: Tensor, seen: Tensor, neighbours: Tensor, sizes: list[int]) -> Tensor:
        logits, first = [], 0
        blocks = self.query(f).split(sizes), self.key(g).split(sizes), neighbours.split(sizes)
        for query, key, near in zip(*blocks, strict=True):
            logits.append((query @ key.T).gather(1, near - first))  # cheaper than gathering k keys per point
            first += len(query)
        usable = seen[neighbours]
        weights = (torch.cat(logits).float() * f.shape[1] ** -0.5).masked_fill(~usable, -1e9).softmax(1) * usable
        attended = F.embedding_bag(neighbours, self.value(g).float(), mode="sum", per_sample_weights=weights)
        return attended.to(f.dtype).add(f, alpha=2)


class Concatenation(nn.Module):
    """The ablation without attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = _layer(width + IMAGE_WIDTH, width)

    def forward(self, f: Tensor, g: Tensor, *_: object) -> Tensor:
        return self.layer(torch.cat([f, g], 1))
