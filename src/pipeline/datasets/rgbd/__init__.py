"""Labelled RGB-D frames: `color/`, `depth/` and `label/`, with `instance/` and `pose/` if there are any."""

from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.datasets.base import SceneFiles
from pipeline.datasets.captures.frame_folder import Calibration, calibration_file, read_calibration
from pipeline.datasets.formats.calibration import camera_from
from pipeline.datasets.formats.frame_images import read_depth_image, read_photo
from pipeline.datasets.formats.paths import named_file
from pipeline.datasets.formats.text import read_matrix
from pipeline.datasets.label_sets import listed_labels
from pipeline.datasets.rgbd.base import Annotation, FrameDataset
from pipeline.datasets.rgbd.label_images import at_depth_pixels, read_numbers
from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.labels import LabelSet
from pipeline.records.views import View

# Each folder's suffixes. A missing file is reported under the first.
SUFFIXES = {
    "color": (".jpg", ".jpeg", ".png"),
    "depth": (".png", ".pgm"),
    "label": (".png",),
    "instance": (".png",),
    "pose": (".txt",),
}


class Reader(FrameDataset):
    how_to_get = "An rgbd dataset is color/, depth/ and label/ beside intrinsics, classes.txt, train.txt and val.txt."
    label_sets = ("classes",)

    def label_set(self, name: str) -> LabelSet:
        return listed_labels(name, self.root / "classes.txt")

    def scene_name(self, entry: str) -> str:
        """A list may give an image's file name."""
        stem, _, suffix = entry.rpartition(".")
        return stem if stem and f".{suffix.lower()}" in SUFFIXES["color"] else entry

    def is_labelled(self, scene: str) -> bool:
        return scene in self._listing["label"]

    def parsers(self, scene: str, part: str) -> list[str]:
        """A dataset of the format `nyuv2` may be read by this module too."""
        return [__name__]

    def files(self, scene: str) -> SceneFiles:
        """The truth lies on the scan's pixels, and its key takes in the scan's."""
        frame = [self._path("color", scene), self._path("depth", scene), *self._calibration_files]
        if poses := self._listing["pose"]:  # for a frame without one, another shows that the dataset has poses
            frame.append(poses.get(scene) or next(iter(poses.values())))
        truth = [self._path("label", scene)]
        if self._listing["instance"]:
            truth.append(self._path("instance", scene))
        return SceneFiles(frame, truth, frame)

    def view(self, scene: str) -> View:
        photo_path = self._existing("color", scene)
        depth_path = self._existing("depth", scene)
        if photo_path.is_symlink():  # reports show the photo, so it must not come from outside the frame's dataset
            photo_path = named_file(photo_path.name, photo_path.parent, owner=depth_path.resolve().parents[1])
        image, size = read_photo(photo_path)
        depth = read_depth_image(depth_path, self._calibration.units_per_metre)
        color_camera = camera_from(self._calibration.color, size, photo_path)
        depth_camera = camera_from(self._calibration.depth, (depth.shape[1], depth.shape[0]), depth_path)
        return View(scene, np.eye(4), color_camera, depth_camera, image, depth)

    def annotation(self, scene: str, labels: LabelSet, view: View) -> Annotation:
        path = self._existing("label", scene)
        numbers = read_numbers(path)
        if numbers.max() > len(labels.names):
            raise InputError(
                f"{path} has the label {numbers.max()}, but classes.txt names {len(labels.names)} classes. "
                "A pixel must be 0 for no label, 1 for the first line, and so on."
            )
        label = at_depth_pixels(numbers, view, path)
        if not self._listing["instance"]:
            return Annotation(label, np.zeros_like(label))
        path = self._existing("instance", scene)
        return Annotation(label, at_depth_pixels(read_numbers(path), view, path))

    def stored_pose(self, scene: str) -> Array | None:
        poses = self._listing["pose"]
        if not poses:
            return None
        return read_matrix(poses[scene]) if scene in poses else np.full((4, 4), np.nan)

    @cached_property
    def _listing(self) -> dict[str, dict[str, Path]]:
        """For each folder, its files by scene."""
        return {part: _files_by_name(self.root / part, suffixes) for part, suffixes in SUFFIXES.items()}

    @cached_property
    def _calibration_files(self) -> list[Path]:
        found = [calibration_file(self.root, camera) for camera in ("color", "depth")]
        return sorted(set(filter(None, found)))

    @cached_property
    def _calibration(self) -> Calibration:
        return read_calibration(self.root)

    def _path(self, part: str, scene: str) -> Path:
        return self._listing[part].get(scene) or self.root / part / f"{scene}{SUFFIXES[part][0]}"

    def _existing(self, part: str, scene: str) -> Path:
        path = self._path(part, scene)
        if not path.exists():
            raise InputError(f"{path} is missing. Add it, or take {scene} off its list.")
        return path


def _files_by_name(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in suffixes and files.setdefault(path.stem, path) != path:
            raise InputError(f"{files[path.stem]} and {path} have the same name. Rename one, or move it away.")
    return files
