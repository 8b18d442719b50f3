"""ScanNet v2 as downloaded, with its 20 or 200 classes."""

import logging
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.datasets.base import Dataset, SceneFiles
from pipeline.datasets.captures.base import Capture
from pipeline.datasets.captures.layouts import find_capture
from pipeline.datasets.formats.segments import read_groups
from pipeline.datasets.formats.text import fold, read_table
from pipeline.datasets.label_sets import benchmark_labels, packaged_lines
from pipeline.datasets.scans.ply import read_ply
from pipeline.errors import reading, some
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Frame

log = logging.getLogger(__name__)

LABEL_TABLE = "scannetv2-labels.combined.tsv"
FRAME_COLLECTIONS = ("scannet_frames_25k", "scannet_frames_test", "scannet_2d")


class Reader(Dataset):
    how_to_get = "ScanNet needs a signed agreement: see https://github.com/ScanNet/ScanNet."
    label_sets = ("scannet", "scannet200")
    has_photos = True

    def label_set(self, name: str) -> LabelSet:
        return benchmark_labels(name)

    def split_files(self, name: str) -> list[Path]:
        return [self.root / f"scannetv2_{name}.txt", *super().split_files(name)]

    def scene_name(self, entry: str) -> str:
        return entry.lower() if not self._folder(entry).is_dir() and self._folder(entry.lower()).is_dir() else entry

    def official_split(self, name: str) -> list[str]:
        return packaged_lines(f"scannetv2_{name}.txt")

    def files(self, scene: str) -> SceneFiles:
        capture = self._capture(scene)
        return SceneFiles([self._mesh(scene)], self._truth_files(scene), capture.files if capture else None)

    def parsers(self, scene: str, part: str) -> list[str]:
        capture = self._capture(scene) if part == "frames" else None
        return [capture.parser] if capture else []

    def scan(self, scene: str) -> Scan:
        """As stored: the poses live in this frame, and test scans have no axis alignment."""
        return read_ply(self._mesh(scene)).as_stored()

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        """From the JSON files, as `labels.ply` has illegal values. Later objects paint over earlier ones."""
        index = {number: place for place, number in enumerate(labels.ids)}
        with reading(self._table):
            rows = read_table(self._table, ["raw_category", "id" if labels.name == "scannet200" else "nyu40id"])
            label_of = {fold(name): index.get(int(float(number or 0)), NO_LABEL) for name, number in rows if name}
        segments, annotation, _ = self._truth_files(scene)
        groups = read_groups(segments, annotation, vertices)
        if unknown := sorted({name for name, _ in groups} - set(label_of)):
            log.warning("%s: %s left unlabelled, as %s lacks them", scene, some(unknown), self._table)

        label = np.full(vertices, NO_LABEL, np.int32)
        instance = np.zeros(vertices, np.int32)
        for number, (name, members) in enumerate(groups, 1):
            label[members] = label_of.get(name, NO_LABEL)
            instance[members] = number
        return Truth(label, instance)

    def frames(self, scene: str) -> list[Frame]:
        capture = self._capture(scene)
        return capture.frames() if capture else []

    @cached_property
    def _table(self) -> Path:
        places = [self.root / LABEL_TABLE, self.root / "tasks" / LABEL_TABLE]
        return next((path for path in places if path.is_file()), places[0])

    def _folder(self, scene: str) -> Path:
        held_out = self.root / "scans_test" / scene
        return held_out if held_out.is_dir() else self.root / "scans" / scene

    def _mesh(self, scene: str) -> Path:
        return self._folder(scene) / f"{scene}_vh_clean_2.ply"

    def _truth_files(self, scene: str) -> list[Path]:
        folder = self._folder(scene)
        return [folder / f"{scene}_vh_clean_2.0.010000.segs.json", folder / f"{scene}.aggregation.json", self._table]

    def _capture(self, scene: str) -> Capture | None:
        """The scene's recording, or else frames that were exported from it."""
        folder = self._folder(scene)
        if recording := find_capture(folder / f"{scene}.sens", ["sens"]):
            return recording
        exports = [folder, folder / "frames", *(self.root / name / scene for name in FRAME_COLLECTIONS)]
        return next(filter(None, (find_capture(export, ["frame_folder"]) for export in exports)), None)
