"""ScanNet v2 as downloaded, with its 20 or 200 classes."""

import logging
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.datasets.base import Dataset, SceneFiles
from pipeline.datasets.formats.frame_folders import frame_folder_files, read_frame_folder
from pipeline.datasets.formats.segments import read_groups
from pipeline.datasets.formats.sens import read_sens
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
        folder = self._folder(scene)
        truth = [folder / f"{scene}_vh_clean_2.0.010000.segs.json", folder / f"{scene}.aggregation.json", self._table]
        source = self._frame_source(scene)
        frames = None if source is None else [source] if source.is_file() else frame_folder_files(source)
        return SceneFiles([folder / f"{scene}_vh_clean_2.ply"], truth, frames)

    def scan(self, scene: str) -> Scan:
        """As stored: the poses live in this frame, and test scans have no axis alignment."""
        return read_ply(self.files(scene).scan[0]).as_stored()

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        """From the JSON files, as `labels.ply` has illegal values. Later objects paint over earlier ones."""
        index = {number: place for place, number in enumerate(labels.ids)}
        with reading(self._table):
            rows = read_table(self._table, ["raw_category", "id" if labels.name == "scannet200" else "nyu40id"])
            label_of = {fold(name): index.get(int(float(number or 0)), NO_LABEL) for name, number in rows if name}
        segments, annotation, _ = self.files(scene).truth
        groups = read_groups(segments, annotation, vertices)
        if unknown := sorted({name for name, _ in groups} - set(label_of)):
            log.warning("%s: %s left unlabelled, as %s lacks them", scene, some(unknown), self._table)

        label, instance = np.full(vertices, NO_LABEL, np.int32), np.zeros(vertices, np.int32)
        for number, (name, members) in enumerate(groups, 1):
            label[members], instance[members] = label_of.get(name, NO_LABEL), number
        return Truth(label, instance)

    def frames(self, scene: str) -> list[Frame]:
        source = self._frame_source(scene)
        return [] if source is None else read_sens(source) if source.is_file() else read_frame_folder(source)

    @cached_property
    def _table(self) -> Path:
        places = [self.root / LABEL_TABLE, self.root / "tasks" / LABEL_TABLE]
        return next((path for path in places if path.is_file()), places[0])

    def _folder(self, scene: str) -> Path:
        held_out = self.root / "scans_test" / scene
        return held_out if held_out.is_dir() else self.root / "scans" / scene

    def _frame_source(self, scene: str) -> Path | None:
        folder = self._folder(scene)
        if (recording := folder / f"{scene}.sens").is_file():
            return recording
        exports = [folder, folder / "frames", *(self.root / name / scene for name in FRAME_COLLECTIONS)]
        return next((export for export in exports if frame_folder_files(export)), None)
