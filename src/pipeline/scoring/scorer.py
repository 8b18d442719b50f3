"""Both tasks' scores over a split."""

from typing import Any

import numpy as np

from pipeline.records import Array
from pipeline.records.labels import LabelSet, Truth
from pipeline.records.predictions import Prediction
from pipeline.scoring.instance import InstanceScorer, masks_of
from pipeline.scoring.semantic import confusion, per_class, semantic_scores


class Scorer:
    def __init__(self, labels: LabelSet) -> None:
        self.labels = labels
        self.classes = len(labels.names)
        self.instances = InstanceScorer(labels)
        # Confusion matrices: of the likeliest label, and of the three likeliest, which only ScanNet++ scores.
        self.top_1 = np.zeros((self.classes, self.classes + 1), np.int64)
        self.top_3 = np.zeros_like(self.top_1)

    def add(self, truth: Truth, prediction: Prediction) -> None:
        self.add_labels(truth, prediction.ranked)
        self.instances.add(truth, masks_of(prediction))

    def add_labels(self, truth: Truth, ranked: Array) -> None:
        self.top_1 += confusion(truth, ranked[:, :1], self.classes)
        if self.labels.name == "scannetpp":
            self.top_3 += confusion(truth, ranked, self.classes)

    def scores(self, rare: Array | None = None) -> dict[str, dict[str, Any]]:
        return {
            "semantic": semantic_scores(self.top_1, self.labels, rare, self.top_3),
            "instance": self.instances.scores(),
        }

    def per_class(self) -> dict[str, Array]:
        counts = {"vertices": self.top_1.sum(1), "objects": self.instances.objects}
        return counts | per_class(self.top_1, self.labels) | self.instances.per_class()
