"""Random values that change smoothly through space."""

import numpy as np

from pipeline.records import Array

WAVES = 8
SPREAD = (WAVES / 2) ** 0.5  # of the sum of that many sines


def random_waves(wavelength: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """(3, WAVES) radians for each unit of length along each axis, and (WAVES,) phases."""
    waves = rng.normal(0, 2 * np.pi / wavelength / np.sqrt(3), (3, WAVES)).astype(np.float32)
    return waves, rng.uniform(0, 2 * np.pi, WAVES).astype(np.float32)


def smooth_field(xyz: Array, wavelength: float, rng: np.random.Generator) -> Array:
    """A value of unit variance at each point: the sum of a few random waves."""
    waves, phases = random_waves(wavelength, rng)
    return np.sin(np.einsum("jw,jn->wn", waves, np.ascontiguousarray(xyz.T)) + phases[:, None]).sum(0) / SPREAD
