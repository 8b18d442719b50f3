"""Random values that change smoothly through space."""

import numpy as np

from pipeline.records import Array

WAVES = 8


def smooth_field(xyz: Array, wavelength: float, rng: np.random.Generator) -> Array:
    """A value of unit variance at each point: the sum of a few random waves."""
    waves = rng.normal(0, 2 * np.pi / wavelength / np.sqrt(3), (3, WAVES)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, (WAVES, 1)).astype(np.float32)
    return np.sin(np.einsum("jw,jn->wn", waves, np.ascontiguousarray(xyz.T)) + phases).sum(0) / (WAVES / 2) ** 0.5
