"""ScanNet++'s DSLR photos. They come without depth, which `select_views` ray-casts from the mesh."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import ClassVar, Self

import numpy as np

from pipeline.datasets.captures.base import Capture
from pipeline.datasets.formats.colmap import read_colmap
from pipeline.datasets.formats.frame_images import read_grey, read_photo
from pipeline.datasets.formats.nerfstudio import camera_of, pose_of
from pipeline.datasets.formats.text import read_json
from pipeline.errors import reading
from pipeline.records import Array
from pipeline.records.views import Camera, Frame, Photo

# transforms.json has OpenGL's camera axes, and also swaps and mirrors the world's.
WORLD_AXES = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])

FISHEYE_FOLDERS = {"resized_images": "resized_anon_masks"}
PINHOLE_FOLDERS = {
    "resized_undistorted_images": "resized_undistorted_masks",
    "undistorted_images": "undistorted_anon_masks",
}


@dataclass(frozen=True)
class Dslr(Capture):
    """The fisheye photos."""

    folder: Path
    undistorted: ClassVar[bool] = False

    @classmethod
    def find(cls, path: Path) -> Self | None:
        capture = cls(path)
        return capture if capture._folders[0].is_dir() and capture._pose_files else None

    @property
    def files(self) -> list[Path]:
        return [*filter(Path.is_dir, self._folders), *self._pose_files]

    def frames(self) -> list[Frame]:
        """In name order, without the photos that are marked as blurred or were not released."""
        shots, blurred = self._read_transforms() if self._transforms.is_file() else ({}, set())
        if not self.undistorted and (self.folder / "colmap/images.txt").is_file():
            shots = {PurePosixPath(name).name: shot for name, shot in read_colmap(self.folder / "colmap").items()}
        images, masks = self._folders
        return [
            Frame(name, pose, partial(_read, images / name, (masks / name).with_suffix(".png"), camera))
            for name, (pose, camera) in sorted(shots.items())
            if name not in blurred and (images / name).is_file()
        ]

    @property
    def _pose_files(self) -> list[Path]:
        colmap = [] if self.undistorted else [self.folder / "colmap" / name for name in ("cameras.txt", "images.txt")]
        return [path for path in (*colmap, self._transforms) if path.is_file()]

    @property
    def _transforms(self) -> Path:
        return self.folder / "nerfstudio" / ("transforms_undistorted.json" if self.undistorted else "transforms.json")

    @property
    def _folders(self) -> tuple[Path, Path]:
        """Of the images, and of their masks."""
        names = PINHOLE_FOLDERS if self.undistorted else FISHEYE_FOLDERS
        images = next((name for name in names if (self.folder / name).is_dir()), next(iter(names)))
        return self.folder / images, self.folder / names[images]

    def _read_transforms(self) -> tuple[dict[str, tuple[Array, Camera]], set[str]]:
        """Each photo's pose and camera by its name, and the names of the blurred ones."""
        with reading(self._transforms):
            data = read_json(self._transforms)
            if self.undistorted:  # OpenCV made these images, so their centre is already in its convention
                camera = Camera(*(data[key] for key in ("fl_x", "fl_y", "cx", "cy", "w", "h")))
            else:
                camera = camera_of({"camera_model": "OPENCV_FISHEYE"} | data, (int(data["w"]), int(data["h"])))
            listed = {
                PurePosixPath(each["file_path"]).name: each for each in data["frames"] + data.get("test_frames", [])
            }
            shots = {name: (WORLD_AXES @ pose_of(each["transform_matrix"]), camera) for name, each in listed.items()}
            return shots, {name for name, each in listed.items() if each.get("is_bad")}


class UndistortedDslr(Dslr):
    """The same photos, as a pinhole camera would have taken them."""

    undistorted = True


def _read(path: Path, mask: Path, camera: Camera) -> Photo:
    image, size = read_photo(path)
    usable = read_grey(mask) == 255 if mask.is_file() else None  # resizing has left grey edges, which count as hidden
    return Photo(camera.resized(*size), image, usable)
