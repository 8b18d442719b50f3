"""What a dataset or a scan holds, what is broken in it, and whether its images and points line up."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from pipeline.api.inputs import Conventions, read_inputs, scan_and_frames
from pipeline.api.results import write_csv
from pipeline.datasets.base import Dataset
from pipeline.datasets.captures.layouts import find_capture
from pipeline.datasets.folder import LABEL_PROPERTIES, SPLITS, stored_truth
from pipeline.datasets.formats.text import read_list
from pipeline.datasets.readers import open_dataset, recognise_format
from pipeline.errors import InputError, some
from pipeline.lifting.review import review_frames
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.labels import LabelSet
from pipeline.records.scans import Scan
from pipeline.records.views import Frame
from pipeline.settings.datasets import DatasetSettings, FrameSettings
from pipeline.store.files import write_bytes

DATASET_VIEWS, SCAN_VIEWS = 32, 500  # frames that are decoded in each scene, evenly spread


@dataclass
class CheckedScene:
    name: str
    split: str = ""
    vertices: int = 0
    faces: int = 0
    size: tuple[float, ...] = ()  # metres, upright
    class_counts: dict[str, int] = field(default_factory=dict)
    frames: int = 0
    lost_frames: int = 0  # without a usable pose
    agreement: dict[str, float] = field(default_factory=dict)  # by frame; NaN where it sees too little of the scan
    overlay: Path | None = None
    problems: list[str] = field(default_factory=list)


@dataclass
class Checked:
    kind: str  # a dataset's format, or "scan"
    scenes: list[CheckedScene]
    problems: list[str]  # of the whole, and of every scene

    @property
    def class_counts(self) -> dict[str, int]:
        totals = Counter[str]()
        for scene in self.scenes:
            totals.update(scene.class_counts)
        return dict(totals)


def check(
    path: str | PathLike[str],
    *,
    frames: str | PathLike[str] | None = None,
    out: str | PathLike[str] = "scenelift-check",
    units: str | float = "auto",
    up: str = "auto",
    poses: str = FrameSettings.poses,
    depth_scale: float = FrameSettings.depth_scale,
    min_agreement: float = FrameSettings.min_agreement,
) -> Checked:
    """`path` is a dataset's root, a scan, frames, or a folder with a scan and its frames.

    Faults are listed in the result and not raised. Overlay pictures and views.csv are written into `out`.
    """
    path, folder, conventions = Path(path), Path(out), Conventions.of(units, up, poses, depth_scale, min_agreement)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a dataset's folder, a scan or its frames.")
    if kind := recognise_format(path):
        dataset = open_dataset(DatasetSettings(kind, str(path), scan=conventions.scan, frames=conventions.frames))
        checked = Checked(kind, [], [])
        _check_dataset(dataset, checked, folder)
    else:
        checked = Checked(
            "scan", [_check_scan(path, None if frames is None else Path(frames), conventions, folder)], []
        )
    checked.problems += [f"{scene.name}: {problem}" for scene in checked.scenes for problem in scene.problems]
    rows = [(each.name, name, round(value, 3)) for each in checked.scenes for name, value in each.agreement.items()]
    if rows:
        write_csv(folder / "views.csv", ("scene", "frame", "agreement"), rows)
    return checked


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(str(error))


def _check_dataset(dataset: Dataset, checked: Checked, out: Path) -> None:
    labels, listed = None, list[CheckedScene]()
    with _noting(checked.problems):
        labels = dataset.label_set(dataset.label_sets[-1])
    for split in SPLITS:
        with _noting(checked.problems):
            scenes = dataset.split(split).scenes
            if not scenes and split != "test":
                checked.problems.append(f"The {split} split is empty.")
            if split != "test" or any(dataset.files(scene).scan[0].exists() for scene in scenes):  # a separate download
                listed += [CheckedScene(scene, split) for scene in scenes]
    if shared := [name for name, count in Counter(scene.name for scene in listed).items() if count > 1]:
        checked.problems.append(f"{some(shared)} is in more than one split. Keep each scene in one.")
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        finished = pool.map(partial(_check_member, dataset, labels, out), listed)
        checked.scenes += progress(finished, "Checking", total=len(listed))


def _check_member(dataset: Dataset, labels: LabelSet | None, out: Path, scene: CheckedScene) -> CheckedScene:
    with _noting(scene.problems):
        files = dataset.files(scene.name)
        missing = [
            path for path in dict.fromkeys(files.scan + files.truth * (scene.split != "test")) if not path.exists()
        ]
        scene.problems += [f"{path} is missing. Download it, or take the scene off its list." for path in missing]
        if set(files.scan) & set(missing):
            return scene
        scan = dataset.scan(scene.name)
        _note_scan(scene, scan)
        if labels and not missing and (scene.split != "test" or dataset.is_labelled(scene.name)):
            with _noting(scene.problems):
                scene.class_counts = _counts(dataset.truth(scene.name, labels, len(scan.xyz)).label, labels.names)
        if files.frames is not None:
            _check_frames(scene, scan, dataset.frames(scene.name), dataset.settings.frames, DATASET_VIEWS, out)
    return scene


def _check_scan(path: Path, frames: Path | None, conventions: Conventions, out: Path) -> CheckedScene:
    scan, frames = scan_and_frames(path, frames)
    if frames is None and path.is_file() and path.with_suffix("").is_dir() and find_capture(path.with_suffix("")):
        frames = path.with_suffix("")  # as in a folder dataset
    scene = CheckedScene((scan or path.resolve()).stem)
    with _noting(scene.problems):
        inputs = read_inputs(scan, frames, conventions, out / f"{scene.name}.jpg")
        _note_scan(scene, inputs.scan)
        if set(LABEL_PROPERTIES) & set(inputs.file.properties):
            with _noting(scene.problems):
                lists = [each for folder in inputs.file.path.parents[:2] for each in folder.glob("classes.txt")]
                names = read_list(lists[0], by_position=True) if lists else []
                scene.class_counts = _counts(stored_truth(inputs.file, len(names) or 1 << 20).label, names)
        if inputs.frames is not None:
            _check_frames(scene, inputs.scan, inputs.frames, conventions.frames, SCAN_VIEWS, out)
    return scene


def _note_scan(scene: CheckedScene, scan: Scan) -> None:
    scene.vertices, scene.faces, scene.size = len(scan.xyz), len(scan.faces), tuple(np.ptp(scan.xyz, axis=0).tolist())


def _counts(label: Array, names: list[str]) -> dict[str, int]:
    counts = np.bincount(label + 1, minlength=len(names) + 1).tolist()
    named = zip(names or map(str, range(len(counts) - 1)), counts[1:], strict=True)
    return {**{name: count for name, count in named if names or count}, "(no label)": counts[0]}


def _check_frames(
    scene: CheckedScene, scan: Scan, frames: list[Frame], settings: FrameSettings, most: int, out: Path
) -> None:
    review = review_frames(scan, frames, settings, most)
    scene.frames, scene.lost_frames, scene.agreement = review.frames, review.lost, review.agreement
    scene.problems += review.problems
    if review.overlay:
        scene.overlay = out / f"{scene.name}.jpg"
        write_bytes(scene.overlay, review.overlay)
