"""LT-CM-GACNet++: dynamic EdgeConv layers whose features query the image features of each point's neighbours.

A batch's blocks lie end to end without padding, so no padded point can reach a search, a norm, a pool or a loss.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.lifting.catalogue import ENCODERS
from pipeline.lifting.hub import published_file
from pipeline.models.base import Backbone, Features
from pipeline.models.batching import joined
from pipeline.models.layers import linear_norm_relu
from pipeline.ops.dense import Linear
from pipeline.ops.edge_conv import edge_conv, nearest_neighbours
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.ops.transfer import sent
from pipeline.records.samples import Sample
from pipeline.settings.models import GacnetSettings

INPUT_WIDTH = 9  # position, normal and colour
IMAGE_WIDTH = 128
PATCH_ENCODER = ENCODERS["mobilenetv3"]
MASKED_LOGIT = -1e9  # finite, so that a point with no seen neighbour gets zeros and no NaN


class Network(Backbone):
    """Its tokens are the points themselves."""

    def __init__(self, settings: GacnetSettings, map_channels: int) -> None:
        super().__init__()
        self.settings = settings
        self.width = settings.width
        widths = (INPUT_WIDTH, *settings.channels)
        self.edge_convs = nn.ModuleList(map(EdgeConv, widths, widths[1:]))
        self.geometry = linear_norm_relu(sum(settings.channels), self.width)

        self.patch_encoder = PatchEncoder() if settings.rgb == "patches" else None
        if settings.rgb != "none":
            image_channels = self.patch_encoder.channels if self.patch_encoder else map_channels
            self.image = linear_norm_relu(image_channels, IMAGE_WIDTH)
            self.fusion = (CrossModalAttention if settings.fusion == "attention" else Concatenation)(self.width)

    def load_pretrained(self) -> None:
        if self.patch_encoder is not None:
            self.patch_encoder.load_state_dict(PatchEncoder(pretrained=True).state_dict())

    def forward(self, samples: Sequence[Sample]) -> Features:
        device = self.device
        sizes = [len(sample.xyz) for sample in samples]
        # Blocks are centred sideways only: height above the floor tells a table from a seat.
        xyz = joined([sample.xyz - sample.xyz.mean(0) * (1, 1, 0) for sample in samples], device).float()
        normal = joined([sample.normal for sample in samples], device)
        rgb = joined([sample.rgb for sample in samples], device)

        spatial = nearest_neighbours(xyz, sizes, self.settings.neighbours)
        features = self._geometric_features(torch.cat([xyz, normal, rgb * 2 - 1], 1), spatial, sizes)
        if self.settings.rgb != "none":
            seen = joined([sample.links.count > 0 for sample in samples], device)
            features = self.fusion(features, self._image_features(samples, seen), seen, spatial, sizes)
        return Features(features, torch.arange(len(xyz), device=device), sizes)

    def _geometric_features(self, x: Tensor, spatial: Tensor, sizes: list[int]) -> Tensor:
        """Eq. 5-6. The first graph is spatial, and the others lie in feature space."""
        scales = []
        for index, layer in enumerate(self.edge_convs):
            x = layer(x, nearest_neighbours(x, sizes, self.settings.neighbours) if index else spatial)
            scales.append(x)
        return self.geometry(torch.cat(scales, 1))

    def _image_features(self, samples: Sequence[Sample], seen: Tensor) -> Tensor:
        """(n, IMAGE_WIDTH), zero for unseen points, which stay out of the norms."""
        features = torch.zeros(len(seen), IMAGE_WIDTH, dtype=self.compute_dtype, device=self.device)
        rows = seen.nonzero()[:, 0]
        if len(rows) < 1 + self.training:  # a norm cannot train on one row
            return features
        project, activate = self.image[0], self.image[1:]
        if self.patch_encoder is not None:
            patches = joined([sample.patches for sample in samples], self.device)[rows]
            projected = project(self.patch_encoder(patches))
        elif torch.is_grad_enabled() or _patch_count(samples) > len(rows):
            projected = project(self._lifted(samples)[rows])
        else:
            projected = self._lifted(self._with_projected_maps(samples))[rows].to(features.dtype)
        return features.index_copy(0, rows, activate(projected).to(features.dtype))

    def _lifted(self, samples: Sequence[Sample]) -> Tensor:
        """A block touches little of its scene's maps, so lifting it on the host beats sending them."""
        lifted = [lift_points(torch.as_tensor(each.maps), DeviceLinks.of(each.links, "cpu")) for each in samples]
        return torch.cat(lifted).to(self.device)

    def _with_projected_maps(self, samples: Sequence[Sample]) -> list[Sample]:
        """Lifting is linear too, so a scene with fewer patches than points is projected first."""
        maps = {id(each.maps): each.maps for each in samples}
        narrow = {key: self.image[0](sent(each, self.device).float()).float().cpu() for key, each in maps.items()}
        return [replace(each, maps=narrow[id(each.maps)].numpy()) for each in samples]


def _patch_count(samples: Sequence[Sample]) -> int:
    """Of the distinct maps."""
    return sum({id(each.maps): each.maps[..., 0].size for each in samples if each.maps is not None}.values())


class EdgeConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = Linear(2 * inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        return edge_conv(x, neighbours, self.linear.weight, self.norm)


class PatchEncoder(nn.Module):
    """Eq. 7: a trainable MobileNetV3-small, up to its last convolution."""

    def __init__(self, pretrained: bool = False) -> None:
        import timm  # slow, and only this form needs it

        super().__init__()
        overlay = {"file": str(published_file(PATCH_ENCODER))} if pretrained else None
        net: Any = timm.create_model(
            PATCH_ENCODER.model, pretrained, pretrained_cfg_overlay=overlay, features_only=True, out_indices=[-1]
        )
        self.net = net
        self.channels: int = net.feature_info.channels()[0]
        self.mean = nn.Buffer(255 * torch.tensor(net.pretrained_cfg["mean"]), persistent=False)
        self.std = nn.Buffer(255 * torch.tensor(net.pretrained_cfg["std"]), persistent=False)

    def forward(self, patches: Tensor) -> Tensor:
        """From (n, size, size, 3) uint8 to (n, channels)."""
        images = ((patches - self.mean) / self.std).permute(0, 3, 1, 2)
        (maps,) = self.net(images)
        return maps.mean((2, 3))


class CrossModalAttention(nn.Module):
    """Eq. 8-10: twice the geometric feature, plus the attention sum over the spatial neighbours that some view sees."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = _two_layers(width, width)
        self.key = _two_layers(IMAGE_WIDTH, width)
        self.value = _two_layers(IMAGE_WIDTH, width)

    def forward(self, geometric: Tensor, image: Tensor, seen: Tensor, neighbours: Tensor, sizes: list[int]) -> Tensor:
        logits = _neighbour_products(self.query(geometric), self.key(image), neighbours, sizes)
        logits = logits.float() * geometric.shape[1] ** -0.5
        usable = seen[neighbours]
        weights = logits.masked_fill(~usable, MASKED_LOGIT).softmax(1) * usable
        attended = F.embedding_bag(neighbours, self.value(image).float(), mode="sum", per_sample_weights=weights)
        return attended.to(geometric.dtype).add(geometric, alpha=2)


def _two_layers(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, width), nn.ReLU(), Linear(width, width))


def _neighbour_products(queries: Tensor, keys: Tensor, neighbours: Tensor, sizes: list[int]) -> Tensor:
    """(n, k). All the products within a block cost less than gathering k keys for each point."""
    products = []
    first = 0
    for query, key, near in zip(queries.split(sizes), keys.split(sizes), neighbours.split(sizes), strict=True):
        products.append((query @ key.T).gather(1, near - first))
        first += len(query)
    return torch.cat(products)


class Concatenation(nn.Module):
    """The ablation without attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = linear_norm_relu(width + IMAGE_WIDTH, width)

    def forward(self, geometric: Tensor, image: Tensor, *_: object) -> Tensor:
        return self.layer(torch.cat([geometric, image], 1))
