"""Test-time augmentation: the network sees each sample from several sides."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from pipeline.records import Array
from pipeline.records.samples import Sample

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))  # radians between turns, so that no two share a voxel grid


def turned_copies(samples: Sequence[Sample], turns: int) -> Iterator[tuple[Array | None, Sequence[Sample]]]:
    """Each turn's matrix, and the samples under it. Every other one is mirrored. A single turn changes nothing."""
    if turns == 1:
        yield None, samples
        return
    for number in range(turns):
        turn = Rotation.from_euler("z", number * GOLDEN_ANGLE).as_matrix() * ((-1) ** number, 1, 1)
        yield turn, [sample.turned(turn) for sample in samples]
