"""What the training scenes hold, from their labels alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.errors import InputError
from pipeline.inference.scene import ScenePaths
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, Truth
from pipeline.records.scans import Blocks, Points
from pipeline.store.artifacts import load

MIN_BLOCK_POINTS = 32
MIN_OBJECT_POINTS = 50  # to be pasted; an object with fewer is a scrap
MAX_OBJECT_POINTS = 30_000  # and one with more would crowd out the room


class LargestBlock(NamedTuple):
    points: int
    scene: int
    block: int


class Survey:
    def __init__(self, scenes: Sequence[ScenePaths], classes: int) -> None:
        self.class_counts = np.zeros(classes, np.int64)
        self.has_instances = np.zeros(classes, bool)
        self.largest = LargestBlock(0, 0, 0)
        # For each scene:
        self.vertices: list[int] = []
        self.blocks: list[Array] = []  # those with something to teach
        self.objects: list[Array] = []  # rows of instance and label, for those worth pasting
        for paths in progress(scenes, "Counting labels"):
            self._add(load(paths["truth"], Truth), load(paths["points"], Points).vertex, load(paths["blocks"], Blocks))
        if not any(map(len, self.blocks)):
            raise InputError(
                f"No training block has {MIN_BLOCK_POINTS} points and a label. "
                "Check the labels against the class list, and that the scans are in metres."
            )

    def _add(self, truth: Truth, vertex: Array, blocks: Blocks) -> None:
        labelled = truth.label != NO_LABEL
        in_object = labelled & (truth.instance > 0)
        self.class_counts += np.bincount(truth.label[labelled], minlength=len(self.class_counts))
        self.has_instances[truth.label[in_object]] = True

        has_label = np.logical_or.reduceat(labelled[vertex[blocks.members]], blocks.start[:-1])
        sizes = np.diff(blocks.start) * has_label
        self.largest = max(self.largest, LargestBlock(int(sizes.max()), len(self.blocks), int(sizes.argmax())))
        self.vertices.append(len(labelled))
        self.blocks.append(np.flatnonzero(sizes >= MIN_BLOCK_POINTS))
        self.objects.append(_objects_to_paste(truth, vertex[in_object[vertex]]))


def _objects_to_paste(truth: Truth, vertex: Array) -> Array:
    """`vertex` is that of each point which lies on an object."""
    instance, first, points = np.unique(truth.instance[vertex], return_index=True, return_counts=True)
    objects = np.stack([instance, truth.label[vertex[first]]], 1)
    return objects[(points >= MIN_OBJECT_POINTS) & (points <= MAX_OBJECT_POINTS)]
