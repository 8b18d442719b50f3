"""A batch's samples as tokens, which are either its points or its voxels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.models.backbones.shared.voxels import lift_to_voxels, voxel_coordinates
from pipeline.models.base import Backbone
from pipeline.models.batching import joined
from pipeline.ops.clouds import Clouds
from pipeline.ops.transfer import sent
from pipeline.ops.voxels import Grid, Groups
from pipeline.records.samples import Sample
from pipeline.settings.models import BackboneSettings

INPUT_WIDTH = 9  # position, colour and normal
POSITION = slice(0, 3)
APPEARANCE = slice(3, 9)


@dataclass(frozen=True)
class Tokens:
    of_point: Tensor  # (n,)
    sizes: list[int]  # tokens in each sample
    inputs: Tensor  # (T, INPUT_WIDTH) means over a token's points: metres, colour from -1 to 1, and normal
    image: Tensor | None  # (T, C) frozen image features, averaged over the seen points, or zeros if there is none

    @property
    def clouds(self) -> Clouds:
        return Clouds(self.inputs[:, POSITION].contiguous(), self.sizes)


def point_tokens(samples: Sequence[Sample], settings: BackboneSettings, network: Backbone) -> Tokens:
    """Shuffled, since a ball query keeps the first points that it finds. The order depends on a sample's size alone."""
    sizes = [len(sample.xyz) for sample in samples]
    firsts = np.cumsum([0, *sizes[:-1]])
    places = [first + np.random.default_rng(0).permutation(size) for first, size in zip(firsts, sizes, strict=True)]
    return _tokens(samples, Groups.by_key(joined(places, network.device)), sizes, settings, network)


def voxel_tokens(samples: Sequence[Sample], settings: BackboneSettings, network: Backbone) -> tuple[Tokens, Grid]:
    grid, points = Grid.holding(voxel_coordinates(samples, settings.voxel_size, network.device).long())
    return _tokens(samples, points, grid.coords[:, 0].bincount().tolist(), settings, network), grid


@torch.no_grad()
def _tokens(
    samples: Sequence[Sample], points: Groups, sizes: list[int], settings: BackboneSettings, network: Backbone
) -> Tokens:
    inputs = (
        points.sum(torch.cat([_inputs(sample, network.device) for sample in samples])) / points.start.diff()[:, None]
    )
    image = lift_to_voxels(samples, sizes, points, network.compute_dtype) if settings.inputs.maps else None
    return Tokens(points.index, sizes, inputs, image)


def _inputs(sample: Sample, device: torch.device) -> Tensor:
    """A sample is centred sideways only: height above the floor tells a table from a seat."""
    xyz, rgb, normal = (sent(each, device) for each in (sample.xyz, sample.rgb, sample.normal))
    middle = F.pad(xyz[:, :2].mean(0), (0, 1))
    return torch.cat([xyz - middle, rgb * 2 - 1, normal], 1).float()
