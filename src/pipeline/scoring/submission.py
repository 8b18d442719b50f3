"""Predictions as the files that the benchmark servers take."""

import json
from collections.abc import Iterator

import numpy as np

from pipeline.records import Array, LabelSet, Prediction
from pipeline.scoring.instance import MIN_VERTICES, masks_of


def submission_files(scene: str, prediction: Prediction, labels: LabelSet, task: str) -> Iterator[tuple[str, bytes]]:
    """Each file's path from the archive's root, and its content."""
    is_plus_plus, vertices = labels.name == "scannetpp", len(prediction.instance)
    if task == "semantic":
        ids = np.array(labels.ids)[prediction.ranked[:, : 3 if is_plus_plus else 1]]
        yield f"{scene}.txt", "".join(",".join(map(str, row)) + "\n" for row in ids.tolist()).encode()
        return
    lines: list[str] = []
    for mask in masks_of(prediction):
        if len(mask.vertices) >= MIN_VERTICES:  # the evaluators discard the rest
            inside = np.zeros(vertices, bool)
            inside[mask.vertices] = True
            name = f"predicted_masks/{scene}_{len(lines):03d}.{'json' if is_plus_plus else 'txt'}"
            yield name, _run_lengths(inside) if is_plus_plus else np.where(inside, b"1\n", b"0\n").tobytes()
            lines.append(f"{name} {labels.ids[mask.label]} {mask.score!r}\n")
    yield f"{scene}.txt", "".join(lines).encode()


def _run_lengths(inside: Array) -> bytes:
    """Pairs of start, counted from 1, and length."""
    starts, ends = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2).T
    counts = " ".join(f"{start + 1} {end - start}" for start, end in zip(starts, ends, strict=True))
    return json.dumps({"length": len(inside), "counts": counts}).encode()
