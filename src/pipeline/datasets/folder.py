"""A user's own labelled scans: `classes.txt`, and `{train,val,test}/<scene>.ply` with any frames in `<scene>/`."""

from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.datasets.base import Dataset, SceneFiles, Split
from pipeline.datasets.captures.base import Capture
from pipeline.datasets.captures.layouts import LAYOUTS, find_capture
from pipeline.datasets.formats.text import fold, read_list
from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.ply import read_header, read_ply
from pipeline.datasets.scans.readers import parser_of
from pipeline.datasets.scans.tidying import tidied
from pipeline.errors import InputError, some
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Frame

SPLITS = ("train", "val", "test")
# CloudCompare puts "scalar_" before a field's name, and saves every field as floats, with NaN for no value.
LABEL_PROPERTIES = ("label", "scalar_label", "scalar_classification", "classification", "scalar_class")
INSTANCE_PROPERTIES = ("instance", "scalar_instance")


class Reader(Dataset):
    how_to_get = "A folder dataset is classes.txt beside train/ and val/, each with labelled PLY files."
    label_sets = ("classes",)
    has_own_scans = True

    def label_set(self, name: str) -> LabelSet:
        path = self.root / "classes.txt"
        names = read_list(path, by_position=True)
        if not names or len(set(map(fold, names))) < len(names):
            raise InputError(f"{path} must name each class once, one to a line.")
        return LabelSet(name, names, list(range(len(names))))

    def scene_name(self, entry: str) -> str:
        return entry.removesuffix(".ply")

    def unlisted_split(self, name: str) -> Split:
        return Split(name, [scene for scene, path in self._scans.items() if path.parent.name == name], False)

    def is_labelled(self, scene: str) -> bool:
        return any(name in read_header(self._path(scene)).elements["vertex"].properties for name in LABEL_PROPERTIES)

    def files(self, scene: str) -> SceneFiles:
        path, capture = self._path(scene), self._capture(scene)
        return SceneFiles([path], [path], capture.files if capture else None)

    def parsers(self, scene: str, part: str) -> list[str]:
        if part != "frames":
            return [parser_of(self._path(scene))]
        capture = self._capture(scene)
        return [capture.parser] if capture else []

    def scan(self, scene: str) -> Scan:
        own = self.settings.of_scene(scene)
        return tidied(read_ply(self._path(scene)), own.scan, self.frames(scene), own.frames)

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        return stored_truth(read_ply(self._path(scene)), len(labels.names))

    def frames(self, scene: str) -> list[Frame]:
        capture = self._capture(scene)
        return capture.frames() if capture else []

    def _capture(self, scene: str) -> Capture | None:
        folder = self._path(scene).with_suffix("")
        capture = find_capture(folder) if folder.is_dir() else None
        if capture is None and any(folder.glob("[!.]*")):
            raise InputError(
                f"{folder} should hold the frames of {self._path(scene).name}: {LAYOUTS}. "
                "Rearrange it, or move it away to use rendered views."
            )
        return capture

    @cached_property
    def _scans(self) -> dict[str, Path]:
        scans: dict[str, Path] = {}
        for path in sorted(path for split in SPLITS for path in (self.root / split).glob("[!.]*.[pP][lL][yY]")):
            if scans.setdefault(path.stem, path) != path:
                raise InputError(f"{scans[path.stem]} and {path} have the same name. Rename one.")
        return scans

    def _path(self, scene: str) -> Path:
        return self._scans.get(scene, self.root / "train" / f"{scene}.ply")


def stored_truth(file: ScanFile, classes: int) -> Truth:
    """For the finite vertices."""
    path, finite = file.path, file.finite
    label, instance = (
        _whole_numbers(file.properties, names, path) for names in (LABEL_PROPERTIES, INSTANCE_PROPERTIES)
    )
    if label is None:
        raise InputError(
            f"{path} has no vertex property `label`; it has {some(list(file.properties), 12)}. Add or rename one."
        )
    if label.max() >= classes:
        raise InputError(
            f"{path} has the label {label.max()}, but classes.txt names {classes} classes. "
            "Labels count its lines from 0, and a negative one means none."
        )
    label, numbered = label.clip(NO_LABEL, None), np.zeros(len(label), np.int32)
    if instance is not None:  # users may number each class's objects from 1
        member = (instance > 0) & (label != NO_LABEL)
        numbered[member] = np.unique(instance[member] * classes + label[member], return_inverse=True)[1] + 1
    return Truth(label[finite].astype(np.int32), numbered[finite])


def _whole_numbers(properties: dict[str, Array], names: tuple[str, ...], path: Path) -> Array | None:
    name = next((name for name in names if name in properties), None)
    if name is None:
        return None
    values = np.nan_to_num(properties[name].astype(np.float64), nan=NO_LABEL)
    if (values != values.round()).any() or values.max() > 2**32:
        raise InputError(f"The property `{name}` of {path} must hold whole numbers. Do not interpolate it.")
    return values.astype(np.int64)
