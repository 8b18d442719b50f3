"""Predictions as the files that the benchmark servers take, and truth as their evaluators read it."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv

from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.records.predictions import Prediction
from pipeline.scoring.benchmark_files import IDS_PER_CLASS
from pipeline.scoring.instance import MIN_VERTICES, TrueObjects, masks_of
from pipeline.scoring.semantic import scored_vertices

IGNORED = -100  # the id of a vertex that is not scored


def submission_files(scene: str, prediction: Prediction, labels: LabelSet, task: str) -> Iterator[tuple[str, bytes]]:
    """Each file's path from the archive's root, and its content."""
    is_scannetpp = labels.name == "scannetpp"
    if task == "semantic":
        guesses = prediction.ranked[:, : 3 if is_scannetpp else 1]
        yield f"{scene}.txt", _lines(np.array(labels.ids)[guesses])
        return

    suffix, encode = ("json", _run_lengths) if is_scannetpp else ("txt", _zeros_and_ones)
    lines: list[str] = []
    for mask in masks_of(prediction):
        if len(mask.vertices) >= MIN_VERTICES:  # the evaluators discard the rest
            inside = np.zeros(len(prediction.instance), bool)
            inside[mask.vertices] = True
            name = f"predicted_masks/{scene}_{len(lines):03d}.{suffix}"
            yield name, encode(inside)
            lines.append(f"{name} {labels.ids[mask.label]} {mask.score!r}\n")
    yield f"{scene}.txt", "".join(lines).encode()


def truth_files(scene: str, truth: Truth, labels: LabelSet, task: str) -> Iterator[tuple[str, bytes]]:
    ids = np.array([*labels.ids, IGNORED])  # the last serves NO_LABEL
    if task == "semantic":
        accepted = truth.label[:, None] if truth.accepted is None else truth.accepted
        yield f"{scene}.txt", _lines(np.where(scored_vertices(truth)[:, None], ids[accepted], IGNORED))
        return

    in_object = (truth.label != NO_LABEL) & (truth.instance > 0)
    objects = TrueObjects.of(ids[truth.label], truth.instance, in_object)
    first_of_class = np.searchsorted(objects.label, objects.label)
    number = np.arange(len(objects.label)) - first_of_class + 1
    if (number >= IDS_PER_CLASS).any():
        raise InputError(f"{scene} has {IDS_PER_CLASS} objects of one class, more than the format holds. Split it.")
    codes = np.append(objects.label * IDS_PER_CLASS + number, 0)  # the last serves the vertices in no object
    yield f"{scene}.txt", _lines(codes[objects.owner, None])


def _lines(rows: Array) -> bytes:
    sink = pa.BufferOutputStream()
    table = pa.table({str(place): column for place, column in enumerate(rows.T)})
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return sink.getvalue().to_pybytes()


def _zeros_and_ones(inside: Array) -> bytes:
    return np.where(inside, b"1\n", b"0\n").tobytes()


def _run_lengths(inside: Array) -> bytes:
    """Pairs of start, counted from 1, and length."""
    starts, ends = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2).T
    counts = " ".join(f"{start + 1} {end - start}" for start, end in zip(starts, ends, strict=True))
    return json.dumps({"length": len(inside), "counts": counts}).encode()
