"""Predictions as the files that the benchmark servers take, and truth as their evaluators read it."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv

from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.labels import LabelSet, Truth
from pipeline.records.predictions import Prediction
from pipeline.scoring.benchmark_files import IDS_PER_CLASS
from pipeline.scoring.instance import MIN_VERTICES, masks_of
from pipeline.scoring.semantic import scored_vertices

IGNORED = -100


def submission_files(scene: str, prediction: Prediction, labels: LabelSet, task: str) -> Iterator[tuple[str, bytes]]:
    """Each file's path from the archive's root, and its content."""
    is_plus_plus, vertices = labels.name == "scannetpp", len(prediction.instance)
    if task == "semantic":
        yield f"{scene}.txt", _lines(np.array(labels.ids)[prediction.ranked[:, : 3 if is_plus_plus else 1]])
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


def truth_files(scene: str, truth: Truth, labels: LabelSet, task: str) -> Iterator[tuple[str, bytes]]:
    ids = np.array([*labels.ids, IGNORED])  # the last serves NO_LABEL
    if task == "semantic":
        accepted = truth.label[:, None] if truth.accepted is None else truth.accepted
        yield f"{scene}.txt", _lines(np.where(scored_vertices(truth)[:, None], ids[accepted], IGNORED))
        return
    member, values = (truth.label >= 0) & (truth.instance > 0), np.zeros((len(truth.label), 1), np.int64)
    codes, owner = np.unique(ids[truth.label[member]] << 32 | truth.instance[member], return_inverse=True)
    number = np.arange(len(codes)) - np.searchsorted(codes >> 32, codes >> 32) + 1  # within its class
    if (number >= IDS_PER_CLASS).any():
        raise InputError(f"{scene} has {IDS_PER_CLASS} objects of one class, more than the format holds. Split it.")
    values[member, 0] = ((codes >> 32) * IDS_PER_CLASS + number)[owner]
    yield f"{scene}.txt", _lines(values)


def _lines(rows: Array) -> bytes:
    sink, table = pa.BufferOutputStream(), pa.table({str(place): column for place, column in enumerate(rows.T)})
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return sink.getvalue().to_pybytes()


def _run_lengths(inside: Array) -> bytes:
    """Pairs of start, counted from 1, and length."""
    starts, ends = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2).T
    counts = " ".join(f"{start + 1} {end - start}" for start, end in zip(starts, ends, strict=True))
    return json.dumps({"length": len(inside), "counts": counts}).encode()
