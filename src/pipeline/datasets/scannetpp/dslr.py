"""ScanNet++'s DSLR photos. They come without depth, which `select_views` ray-casts from the mesh."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from pipeline.datasets.formats.colmap import read_colmap
from pipeline.datasets.formats.frame_images import read_photo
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
class Dslr:
    folder: Path
    undistorted: bool

    def files(self) -> list[Path]:
        """Empty unless there are both images and poses."""
        colmap = [] if self.undistorted else [self.folder / "colmap" / name for name in ("cameras.txt", "images.txt")]
        poses = [path for path in (*colmap, self._transforms) if path.is_file()]
        images, masks = self._folders
        return [images, *([masks] if masks.is_dir() else []), *poses] if images.is_dir() and poses else []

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
    def _transforms(self) -> Path:
        return self.folder / "nerfstudio" / ("transforms_undistorted.json" if self.undistorted else "transforms.json")

    @property
    def _folders(self) -> tuple[Path, Path]:
        names = PINHOLE_FOLDERS if self.undistorted else FISHEYE_FOLDERS
        images = next((name for name in names if (self.folder / name).is_dir()), next(iter(names)))
        return self.folder / images, self.folder / names[images]

    def _read_transforms(self) -> tuple[dict[str, tuple[Array, Camera]], set[str]]:
        with reading(self._transforms):
            data = read_json(self._transforms)
            if self.undistorted:  # OpenCV made these images, so their centre is already in its convention
                camera = Camera(*(data[key] for key in ("fl_x", "fl_y", "cx", "cy", "w", "h")))
            else:
                camera = camera_of({"camera_model": "OPENCV_FISHEYE"} | data)
            listed = {
                PurePosixPath(each["file_path"]).name: each for each in data["frames"] + data.get("test_frames", [])
            }
            shots = {name: (WORLD_AXES @ pose_of(each["transform_matrix"]), camera) for name, each in listed.items()}
            return shots, {name for name, each in listed.items() if each.get("is_bad")}


def _read(path: Path, mask: Path, camera: Camera) -> Photo:
    image, size = read_photo(path)
    with reading(mask):
        usable = np.asarray(Image.open(mask).convert("L")) == 255 if mask.is_file() else None
    return Photo(camera.resized(*size), image, usable)
