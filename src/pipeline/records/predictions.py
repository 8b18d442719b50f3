"""What a model says of a scan."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.records import Array
from pipeline.records.labels import NO_LABEL

RANKS = 3  # labels that are kept for each point, best first


@dataclass(frozen=True)
class Prediction:
    ranked: Array  # (N, 3) int32: the likeliest labels, best first
    confidence: Array  # (N,) float32: the probability of the first
    instance: Array  # (N,) int32: 0 for none, else 1 + an index into the next two
    object_label: Array  # (objects,) int32
    object_score: Array  # (objects,) float32

    @property
    def label(self) -> Array:
        return self.ranked[:, 0]

    def at(self, rows: Array) -> "Prediction":
        return replace(self, ranked=self.ranked[rows], confidence=self.confidence[rows], instance=self.instance[rows])

    def with_gaps(self, finite: Array | None) -> "Prediction":
        """With a row that says nothing for each of the file's vertices that `Scan.finite` left out."""
        if finite is None:
            return self
        row = np.cumsum(finite) - 1
        ranked = np.where(finite[:, None], self.ranked[row], NO_LABEL)
        confidence = self.confidence[row] * finite
        return replace(self, ranked=ranked, confidence=confidence, instance=self.instance[row] * finite)
