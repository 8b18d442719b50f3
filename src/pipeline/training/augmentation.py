"""The usual geometric and colour changes. Links stay as they are, so image features follow their points."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from pipeline.records import Array, Sample

TILT = np.pi / 64
SCALE = (0.9, 1.1)
JITTER = 0.25  # voxels
CONTRAST_CHANCE = 0.2
COLOUR_SHIFT = COLOUR_NOISE = 0.05


def augment(sample: Sample, voxel_size: float, rng: np.random.Generator) -> Sample:
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * (TILT, TILT, np.pi)).as_matrix()
    turn, scale = (turn * (rng.choice((-1, 1)), 1, 1)).astype(np.float32), rng.uniform(*SCALE)

    def turned(vectors: Array) -> Array:
        return np.einsum("nj,ij->ni", vectors, turn)  # not BLAS, whose threads would contend with torch's

    pivot = sample.xyz.mean(0) * np.array([1, 1, 0], np.float32)
    jitter = rng.standard_normal(sample.xyz.shape, np.float32) * (JITTER * voxel_size)
    return replace(
        sample,
        xyz=turned(sample.xyz - pivot) * scale + jitter,
        normal=turned(sample.normal),
        offset=None if sample.offset is None else turned(sample.offset) * scale,
        rgb=_recolour(sample.rgb, rng),
    )


def _recolour(rgb: Array, rng: np.random.Generator) -> Array:
    if rng.random() < CONTRAST_CHANCE:
        low, high = rgb.min(0), rgb.max(0)
        rgb = rgb + rng.random() * ((rgb - low) / np.maximum(high - low, 0.1) - rgb)
    shift = rng.uniform(-COLOUR_SHIFT, COLOUR_SHIFT, 3).astype(np.float32)
    return (rgb + shift + COLOUR_NOISE * rng.standard_normal(rgb.shape, np.float32)).clip(0, 1)
