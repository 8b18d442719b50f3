"""What the training scenes hold, from their labels alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pipeline.errors import InputError
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, Truth
from pipeline.records.scans import Blocks, Points
from pipeline.store.artifacts import load

ScenePaths = Mapping[str, Path]

MIN_BLOCK_POINTS = 32
PASTED_POINTS = 50, 30_000  # an object with fewer is a scrap, and one with more would crowd out the room


class Survey:
    def __init__(self, scenes: Sequence[ScenePaths], classes: int) -> None:
        self.class_counts, self.has_instances = np.zeros(classes, np.int64), np.zeros(classes, bool)
        self.vertices = list[int]()  # these three by scene
        self.blocks = list[Array]()  # those with something to teach
        self.objects = list[Array]()  # rows of instance and label, for those worth pasting
        self.largest = 0, 0, 0  # a block's points, scene and number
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
        sizes = np.diff(blocks.start) * np.logical_or.reduceat(labelled[vertex[blocks.members]], blocks.start[:-1])
        self.largest = max(self.largest, (int(sizes.max()), len(self.blocks), int(sizes.argmax())))
        self.vertices.append(len(labelled))
        self.blocks.append(np.flatnonzero(sizes >= MIN_BLOCK_POINTS))

        members = vertex[in_object[vertex]]
        instance, first, points = np.unique(truth.instance[members], return_index=True, return_counts=True)
        objects = np.stack([instance, truth.label[members[first]]], 1)
        self.objects.append(objects[(points >= PASTED_POINTS[0]) & (points <= PASTED_POINTS[1])])
