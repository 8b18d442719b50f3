"""Reading truth and predictions from a benchmark's own text files, in a folder or a zip archive."""

import posixpath
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from pipeline.datasets.formats.text import Readable, read_integers, read_json, read_text
from pipeline.errors import InputError, reading, some
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.scoring.instance import Mask
from pipeline.scoring.scorer import Scorer

IDS_PER_CLASS = 1000  # instance truth is class id * 1000 + number


def score_files(
    labels: LabelSet,
    task: str,
    truth_folder: Path,
    prediction_folder: Path,
    partial: bool = False,
    scored: Callable[[str, int], Array] | None = None,
    rare: Array | None = None,
) -> dict[str, Any]:
    """Every scene with a truth file must have a prediction, unless `partial`. `scored` gives a scene's vertex mask."""
    expected = _scene_files(truth_folder)
    found = _scene_files(prediction_folder)
    if unknown := sorted(set(found) - set(expected)):
        raise InputError(f"{truth_folder} has no truth for {some(unknown)}. Add it, or remove those predictions.")
    if (missing := sorted(set(expected) - set(found))) and not partial:
        raise InputError(
            f"{prediction_folder} has no prediction for {some(missing)}. "
            f"Add them, or pass --partial to score {len(found)} of {len(expected)} scenes."
        )

    scorer = Scorer(labels)
    decode_truth = _semantic_truth if task == "semantic" else _instance_truth
    for scene in progress(found, "Scoring"):
        truth = decode_truth(read_integers(expected[scene]), labels)
        vertices = len(truth.label)
        if scored:
            truth = replace(truth, scored=scored(scene, vertices))
        if task == "semantic":
            scorer.add_labels(truth, _ranked(found[scene], labels, vertices))
        else:
            scorer.instances.add(truth, _masks(found[scene], labels, vertices))

    scores = scorer.scores(rare)[task]
    if missing:
        scores["partial"] = f"{len(found)} of {len(expected)} scenes"
    return scores


def check_archive(archive: Path, labels: LabelSet, task: str, vertices: Mapping[str, int]) -> None:
    """What a server would refuse or quietly ignore: a missing scene, a wrong length, an id outside the task."""
    found = _scene_files(archive)
    if unmatched := sorted(set(found) ^ set(vertices)):
        raise InputError(f"{archive} does not match its split in {some(unmatched)}.")
    for scene, path in progress(found.items(), "Checking"):
        if task == "semantic":
            is_valid = (_ranked(path, labels, vertices[scene]) != NO_LABEL).all()
        else:
            classes = np.flatnonzero(labels.has_objects or [])
            masks = _masks(path, labels, vertices[scene])
            is_valid = all(mask.label in classes and 0 <= mask.score <= 1 for mask in masks)
        if not is_valid:
            raise InputError(f"{path} has a class id or a score that {labels.name} does not take.")


def _scene_files(folder: Path) -> dict[str, Readable]:
    with reading(folder, "Name a folder or a zip archive."):
        paths: list[Readable] = [*(folder if folder.is_dir() else zipfile.Path(folder)).iterdir()]
    visible = (path for path in sorted(paths, key=str) if not path.name.startswith("."))
    files = {path.stem: path for path in visible if path.suffix.lower() == ".txt"}
    if not files:
        raise InputError(f"{folder} has no <scene>.txt files. They must lie directly in it, with no folder between.")
    return files


def _to_labels(ids: Array, labels: LabelSet) -> Array:
    """NO_LABEL for an id outside the label set."""
    table = np.full(max(labels.ids) + 2, NO_LABEL, np.int32)
    table[labels.ids] = np.arange(len(labels.ids))
    return table[ids.clip(-1, len(table) - 1)]


def _semantic_truth(ids: Array, labels: LabelSet) -> Truth:
    accepted = _to_labels(ids, labels)
    if accepted.shape[1] > 1:
        labelled_first = np.argsort(accepted == NO_LABEL, axis=1, kind="stable")
        accepted = np.take_along_axis(accepted, labelled_first, 1)
    return Truth(accepted[:, 0], np.zeros(len(ids), np.int32), accepted)


def _instance_truth(ids: Array, labels: LabelSet) -> Truth:
    ids = ids[:, 0]
    class_ids = np.where(ids > 0, ids // IDS_PER_CLASS, -1)
    return Truth(_to_labels(class_ids, labels), ids.clip(0, None))


def _require_length(path: Readable, found: int, vertices: int) -> None:
    if found != vertices:
        raise InputError(
            f"{path} covers {found} vertices, and its truth has {vertices}. Predict every vertex, in order."
        )


def _ranked(path: Readable, labels: LabelSet, vertices: int) -> Array:
    ranked = _to_labels(read_integers(path), labels)
    _require_length(path, len(ranked), vertices)
    if labels.name == "scannetpp" and (ranked.shape[1] not in (1, 3) or (ranked == NO_LABEL).any()):
        raise InputError(f"Each line of {path} must hold one or three ids from 0 to {len(labels.ids) - 1}.")
    if labels.name != "scannetpp" and ranked.shape[1] != 1:
        raise InputError(f"Each line of {path} must hold one class id.")
    return ranked


def _masks(path: Readable, labels: LabelSet, vertices: int) -> Iterator[Mask]:
    listed = set()
    folder = cast(Readable, path.parent)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        with reading(f"line {number} of {path}", "It must be: <relative mask path> <class id> <score>."):
            name, class_id, score_text = line.strip().rsplit(maxsplit=2)
            label = int(_to_labels(np.array(int(float(class_id))), labels))
            score = float(score_text)
            file = posixpath.normpath(name.replace("\\", "/"))
            if file.startswith(("/", "../")) or file in listed or not np.isfinite(score):
                raise ValueError("its mask must lie inside the folder and be listed once, with a finite score")
        listed.add(file)
        yield Mask(label, score, np.flatnonzero(_read_mask(folder / file, vertices)))


def _read_mask(path: Readable, vertices: int) -> Array:
    if path.suffix != ".json":
        mask = read_integers(path)[:, 0]
        _require_length(path, len(mask), vertices)
        return mask
    with reading(path, "It must hold `length` and `counts`."):
        encoded = read_json(path)
        mask = np.zeros(vertices, bool)
        _require_length(path, encoded["length"], vertices)
        for start, length in np.array(encoded["counts"].split(), np.int64).reshape(-1, 2):
            if not 1 <= start <= start + length <= vertices + 1:
                raise ValueError("a run lies outside the mesh")
            mask[start - 1 : start - 1 + length] = True
    return mask
