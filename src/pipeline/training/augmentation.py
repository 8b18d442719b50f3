"""Changes to one sample's shape, colour and views. Image features follow their points, as the links do.

The changes that draw or compute something for every point are made on the device that will train on them.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from pipeline.geometry.fields import SPREAD, random_waves
from pipeline.ops.transfer import as_column, sent
from pipeline.records.samples import Sample
from pipeline.settings.preparation import MAX_VIEWS
from pipeline.settings.training import TrainingSettings

TILT = np.pi / 64  # radians about each level axis, at most
SCALE = (0.9, 1.1)
JITTER = 0.25  # voxels
BENDS = (60, 2), (240, 8)  # wavelength and standard deviation, in voxels
CONTRAST_CHANCE = 0.2
LEAST_CONTRAST = 0.1  # of the colour range; a flatter channel is not spread over all of it
COLOUR_SHIFT = 0.05  # of the colour range, at most
COLOUR_NOISE = 0.05  # of the colour range, as a standard deviation
BLIND_SHARE = 0.2  # of the samples that lose views, which lose all


def augment(
    sample: Sample, settings: TrainingSettings, voxel_size: float, rng: np.random.Generator, device: torch.device
) -> Sample:
    sample = randomly_turned(sample, rng)
    if rng.random() < settings.view_dropout:
        sample = _with_fewer_views(sample, rng)

    xyz, offset, rgb = (sent(each, device) for each in (sample.xyz, sample.offset, sample.rgb))
    if settings.elastic:
        xyz, offset = _bent(xyz, offset, settings.elastic, voxel_size, rng)
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    jitter, grain = torch.randn(2, *xyz.shape, generator=generator, device=device)
    xyz = xyz.add(jitter, alpha=JITTER * voxel_size)
    rgb = _recoloured(rgb, rng).add_(grain, alpha=COLOUR_NOISE).clamp_(0, 1)
    return replace(sample, xyz=as_column(xyz), offset=as_column(offset), rgb=as_column(rgb))


def randomly_turned(sample: Sample, rng: np.random.Generator) -> Sample:
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * (TILT, TILT, np.pi)).as_matrix()
    mirror = rng.choice((-1, 1)), 1, 1
    return sample.turned(turn * mirror, rng.uniform(*SCALE))


def _bent(
    xyz: Tensor, offset: Tensor, strength: float, voxel_size: float, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Elastic distortion. The objects' centres move with it; normals are left as they were."""
    places = torch.cat([xyz, xyz + offset])
    for wavelength, spread in BENDS:
        by_axis = [random_waves(wavelength * voxel_size, rng) for _ in range(3)]
        waves, phases = (sent(np.concatenate(each, -1), xyz.device) for each in zip(*by_axis, strict=True))
        field = torch.addmm(phases[:, None], waves.T, places.T).sin_().unflatten(0, (3, -1)).sum(1)
        places.add_(field.T, alpha=strength * spread * voxel_size / SPREAD)
    xyz, centres = places.chunk(2)
    return xyz, centres - xyz


def _with_fewer_views(sample: Sample, rng: np.random.Generator) -> Sample:
    share = 0 if rng.random() < BLIND_SHARE else rng.random()
    views = MAX_VIEWS if sample.maps is None else len(sample.maps)
    return replace(sample, links=sample.links.in_views(rng.random(views) < share))


def _recoloured(rgb: Tensor, rng: np.random.Generator) -> Tensor:
    if rng.random() < CONTRAST_CHANCE:
        low, high = rgb.aminmax(dim=0)
        rgb = rgb.lerp((rgb - low) / (high - low).clamp(min=LEAST_CONTRAST), rng.random())
    return rgb + sent(rng.uniform(-COLOUR_SHIFT, COLOUR_SHIFT, 3).astype(np.float32), rgb.device)
