"""Cutting a scene's blocks into the batches in which a network predicts them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.scans import Blocks
from pipeline.settings.models import BackboneInputs

BATCH_POINTS = 16_384  # small groups are run together up to this many points
BATCH_PIXELS = BATCH_POINTS * 32**2  # and up to this many pixels of image patches
# More blocks than the first, with fewer points than the second on average, would take hours and show no shape.
MANY_BLOCKS = 20_000
FEW_POINTS = 16


@dataclass(frozen=True)
class Group:
    """The points of one sample: a block, or a part of one."""

    block: int
    members: Array  # indices into the scene
    is_voting: Array  # for each member; the others only give context


def prediction_batches(blocks: Blocks, inputs: BackboneInputs) -> Iterator[list[Group]]:
    """Every core member of every block votes exactly once."""
    _require_useful(blocks)
    limit = min(BATCH_POINTS, BATCH_PIXELS // (inputs.patch_size or 1) ** 2)
    batch: list[Group] = []
    points = 0
    for block in range(len(blocks)):
        for group in _groups(blocks, block, inputs.max_points):
            if batch and points + len(group.members) > limit:
                yield batch
                batch = []
                points = 0
            batch.append(group)
            points += len(group.members)
    yield batch


def _groups(blocks: Blocks, block: int, max_points: int | None) -> Iterator[Group]:
    members = blocks.members[blocks.span(block)]
    is_core = blocks.core[blocks.span(block)]
    count = len(members)
    if max_points is None or count <= max_points:
        yield Group(block, members, is_core)
        return
    order = np.random.default_rng(block).permutation(count)
    for first in range(0, count, max_points):
        # The last group is topped up with earlier members, which only give it the density it was trained on.
        end = min(first + max_points, count)
        places = np.arange(end - max_points, end)
        yield Group(block, members[order[places]], is_core[order[places]] & (places >= first))


def _require_useful(blocks: Blocks) -> None:
    points = len(blocks.members) / len(blocks)
    if len(blocks) > MANY_BLOCKS and points < FEW_POINTS:
        raise InputError(
            f"The scan falls into {len(blocks):,} blocks of about {points:.0f} points each. "
            "Check that it is in metres, or raise the model's blocks.size and blocks.stride."
        )
