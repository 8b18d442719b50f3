"""Semantic scores from one confusion matrix, summed over every vertex of every scene."""

from typing import Any

import numpy as np

from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet, Truth

GROUPS = ("head", "common", "tail")
RARE_SHARE = 0.01  # of the training points


def confusion(truth: Truth, ranked: Array, classes: int) -> Array:
    """(K, K + 1) counts by truth, then prediction; the last column is for predictions outside the class set.

    `ranked` is (N, k). The first prediction that matches any accepted label is a hit for its class, and with no
    hit the first label is confused with the first prediction. With one column on each side, that is ScanNet's rule.
    """
    accepted = truth.label[:, None] if truth.accepted is None else truth.accepted
    row = accepted[:, 0]
    column = ranked[:, 0]
    if accepted.shape[1] > 1 or ranked.shape[1] > 1:
        for guess in ranked.T[::-1]:  # the likeliest comes last, and so prevails
            hit = (accepted == guess[:, None]).any(1) & (guess != NO_LABEL)
            row = np.where(hit, guess, row)
            column = np.where(hit, guess, column)
    cells = row.astype(np.int64) * (classes + 1) + np.where(column == NO_LABEL, classes, column)
    return np.bincount(cells[scored_vertices(truth)], minlength=classes * (classes + 1)).reshape(classes, -1)


def scored_vertices(truth: Truth) -> Array:
    return (truth.label != NO_LABEL) & (True if truth.scored is None else truth.scored)


def averaging_rule(labels: LabelSet) -> str:
    return "classes in the truth or the predictions" if labels.name == "scannetpp" else "classes in the truth"


def per_class(matrix: Array, labels: LabelSet) -> dict[str, Array]:
    """NaN for a class that the mean leaves out."""
    hits = matrix.diagonal()
    true = matrix.sum(1)
    predicted = matrix[:, :-1].sum(0)
    counted = (true + predicted if labels.name == "scannetpp" else true) > 0

    def share(total: Array) -> Array:
        return np.where(counted, hits / np.where(total > 0, total, 1), np.nan)

    return {
        "iou": share(true + predicted - hits),
        "precision": share(predicted),
        "recall": share(true),
        "f1": share((true + predicted) / 2),
    }


def rare_classes(training_counts: list[int]) -> Array:
    return np.array(training_counts) < RARE_SHARE * sum(training_counts)


def semantic_scores(
    matrix: Array, labels: LabelSet, rare: Array | None = None, top_3: Array | None = None
) -> dict[str, Any]:
    """The `semantic` object of metrics.json. `top_3` is the matrix of three guesses, which only ScanNet++ fills."""
    table = per_class(matrix, labels)
    headline = {"miou": mean(table["iou"])}
    if top_3 is not None and top_3.any():
        headline["miou_top3"] = mean(per_class(top_3, labels)["iou"])
    return {
        **headline,
        "miou_rare": None if rare is None else mean(table["iou"][rare]),
        **group_means("miou", table["iou"], labels),
        "accuracy": float(matrix.trace() / matrix.sum()) if matrix.any() else None,
        **{name: mean(table[name]) for name in ("precision", "recall", "f1")},
        "iou": dict(zip(labels.names, map(mean, table["iou"]), strict=True)),
    }


def mean(values: Array) -> float | None:
    """Without the NaNs, and None if nothing is left."""
    return None if np.isnan(values).all() else float(np.nanmean(values))


def group_means(prefix: str, values: Array, labels: LabelSet) -> dict[str, float | None]:
    groups = np.array(labels.groups or [""] * len(values))
    return {f"{prefix}_{group}": mean(values[groups == group]) for group in GROUPS}
