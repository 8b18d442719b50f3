"""Average precision as the ScanNet and ScanNet++ evaluators compute it, quirks included."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.geometry.boxes import members_of
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.records.predictions import Prediction
from pipeline.scoring.semantic import group_means, mean

# The comparison is strict, so the rounding of arange (0.7500000000000002) is part of the rule. 0.95 is left out.
THRESHOLDS = np.append(np.arange(0.5, 0.95, 0.05), 0.25)
MIN_VERTICES = 100


@dataclass(frozen=True)
class Mask:
    label: int
    score: float
    vertices: Array  # distinct indices


def masks_of(prediction: Prediction) -> Iterator[Mask]:
    members = members_of(prediction.instance)  # without the last objects, if no vertex is theirs
    for label, score, vertices in zip(prediction.object_label, prediction.object_score, members, strict=False):
        yield Mask(int(label), float(score), vertices)


class InstanceScorer:
    def __init__(self, labels: LabelSet) -> None:
        self.labels = labels
        self.has_objects = np.array([*(labels.has_objects or []), False])  # the last entry serves NO_LABEL
        self.objects = np.zeros(len(labels.names), np.int64)
        self.records: list[list[list[tuple[float, bool]]]] = [[[] for _ in THRESHOLDS] for _ in labels.names]

    def add(self, truth: Truth, masks: Iterable[Mask]) -> None:
        scored = np.ones(len(truth.label), bool) if truth.scored is None else truth.scored
        member = scored & self.has_objects[truth.label] & (truth.instance > 0)
        codes = (truth.label[member].astype(np.int64) << 32) + truth.instance[member]
        codes, index, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        owner = np.full(len(member), len(codes))  # one past the objects: void
        owner[member] = index
        self.objects += np.bincount(codes[sizes >= MIN_VERTICES] >> 32, minlength=len(self.objects))

        by_label: dict[int, list[tuple[float, Array]]] = {}
        for mask in masks:
            inside = mask.vertices[scored[mask.vertices]]
            if mask.label != NO_LABEL and self.has_objects[mask.label] and len(inside) >= MIN_VERTICES:
                by_label.setdefault(mask.label, []).append(
                    (mask.score, np.bincount(owner[inside], minlength=len(codes) + 1))
                )
        for label, found in by_label.items():
            scores, overlaps = (np.array(part) for part in zip(*found, strict=True))
            same = np.flatnonzero(codes >> 32 == label)
            for records, threshold in zip(self.records[label], THRESHOLDS, strict=True):
                records += _match(scores, overlaps[:, same], overlaps[:, -1], overlaps.sum(1), sizes[same], threshold)

    def per_class(self) -> dict[str, Array]:
        """NaN for a class with no object of 100 vertices."""
        table = np.array(
            [
                [_area(each, count) for each in row]
                for row, count in zip(self.records, self.objects.tolist(), strict=True)
            ]
        )
        return {"ap": table[:, :-1].mean(1), "ap50": table[:, 0], "ap25": table[:, -1]}

    def scores(self) -> dict[str, Any]:
        """The `instance` object of metrics.json."""
        table = self.per_class()
        return {name: mean(values) for name, values in table.items()} | group_means("ap50", table["ap50"], self.labels)


def _match(
    scores: Array, shared: Array, void: Array, mask_sizes: Array, object_sizes: Array, threshold: float
) -> Iterator[tuple[float, bool]]:
    """The score of each true and false positive of one class in one scene. `shared` is (masks, objects)."""
    passes = shared / (mask_sizes[:, None] + object_sizes - shared) > threshold
    small, used = object_sizes < MIN_VERTICES, np.zeros(len(scores), bool)
    for target in np.flatnonzero(~small & passes.any(0)):
        candidates = np.flatnonzero(passes[:, target] & ~used)
        used[candidates[:1]] = True  # the first in list order, though the best score takes the credit
        yield from ((score, not rank) for rank, score in enumerate(sorted(scores[candidates], reverse=True)))
    excused = (void + shared[:, small].sum(1)) / mask_sizes > threshold
    yield from ((score, False) for score in scores[~passes.any(1) & ~excused])


def _area(records: list[tuple[float, bool]], objects: int) -> float:
    """The trapezoid rule over one point for each distinct score, with no precision envelope."""
    if not objects or not records:
        return 0.0 if objects else np.nan
    scores, correct = np.array(sorted(records, reverse=True)).T
    ends = np.flatnonzero(np.append(np.diff(scores) != 0, True))
    hits = correct.cumsum()[ends]
    return float(np.trapezoid(np.append(1, hits / (ends + 1)), np.append(0, hits / objects)))
