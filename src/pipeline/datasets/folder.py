"""A user's own labelled scans: `classes.txt`, and `{train,val,test}/<scene>.ply` with any frames in `<scene>/`."""

from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.datasets.base import Dataset, SceneFiles, Split
from pipeline.datasets.formats.frame_folders import frame_folder_files, read_frame_folder
from pipeline.datasets.formats.ply import read_ply
from pipeline.datasets.formats.sens import read_sens
from pipeline.datasets.formats.text import fold, read_list
from pipeline.errors import InputError, some
from pipeline.records import NO_LABEL, Array, Frame, LabelSet, Scan, Truth

SPLITS = ("train", "val", "test")
# CloudCompare puts "scalar_" before a field's name, and saves every field as floats, with NaN for no value.
LABEL_PROPERTIES = ("label", "scalar_label", "scalar_classification", "classification", "scalar_class")
INSTANCE_PROPERTIES = ("instance", "scalar_instance")


class Reader(Dataset):
    how_to_get = "A folder dataset is classes.txt beside train/ and val/, each with labelled PLY files."
    label_sets = ("classes",)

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
        with self._path(scene).open("rb") as file:
            words = file.read(1 << 16).partition(b"end_header")[0].lower().split()
        return any(name.encode() in words for name in LABEL_PROPERTIES)

    def files(self, scene: str) -> SceneFiles:
        path = self._path(scene)
        folder = path.with_suffix("")
        frames = sorted(folder.glob("*.sens")) or frame_folder_files(folder)
        if (frames is None and any(folder.glob("[!.]*"))) or sum(each.suffix == ".sens" for each in frames or []) > 1:
            raise InputError(
                f"{folder} should hold the frames of {path.name}: one .sens file, color/ with depth/ and pose/, or "
                "frame-000000.color.jpg with .depth.png and .pose.txt. "
                "Rearrange it, or move it away to use rendered views."
            )
        return SceneFiles([path], [path], frames)

    def scan(self, scene: str) -> Scan:
        return read_ply(self._path(scene))[0]

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        path = self._path(scene)
        properties = read_ply(path)[1]
        label, instance = (_whole_numbers(properties, names, path) for names in (LABEL_PROPERTIES, INSTANCE_PROPERTIES))
        if label is None:
            raise InputError(
                f"{path} has no vertex property `label`; it has {some(list(properties), 12)}. Add or rename one."
            )
        if label.max() >= len(labels.names):
            raise InputError(
                f"{path} has the label {label.max()}, but classes.txt names {len(labels.names)} classes. "
                "Labels count its lines from 0, and a negative one means none."
            )
        label = label.clip(NO_LABEL, None)
        numbered = np.zeros(vertices, np.int32)
        if instance is not None:  # users may number each class's objects from 1
            member = (instance > 0) & (label != NO_LABEL)
            numbered[member] = (
                np.unique(instance[member] * len(labels.names) + label[member], return_inverse=True)[1] + 1
            )
        return Truth(label.astype(np.int32), numbered)

    def frames(self, scene: str) -> list[Frame]:
        files = self.files(scene).frames
        if files and files[0].suffix == ".sens":
            return read_sens(files[0])
        return read_frame_folder(self._path(scene).with_suffix("")) if files else []

    @cached_property
    def _scans(self) -> dict[str, Path]:
        scans: dict[str, Path] = {}
        for path in sorted(path for split in SPLITS for path in (self.root / split).glob("[!.]*.[pP][lL][yY]")):
            if scans.setdefault(path.stem, path) != path:
                raise InputError(f"{scans[path.stem]} and {path} have the same name. Rename one.")
        return scans

    def _path(self, scene: str) -> Path:
        return self._scans.get(scene, self.root / "train" / f"{scene}.ply")


def _whole_numbers(properties: dict[str, Array], names: tuple[str, ...], path: Path) -> Array | None:
    name = next((name for name in names if name in properties), None)
    if name is None:
        return None
    values = np.nan_to_num(properties[name].astype(np.float64), nan=NO_LABEL)
    if (values != values.round()).any() or values.max() > 2**32:
        raise InputError(f"The property `{name}` of {path} must hold whole numbers. Do not interpolate it.")
    return values.astype(np.int64)
