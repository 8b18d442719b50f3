"""A COLMAP project: its photos, and the models that pose them.

Where COLMAP cannot join all photos, it writes several models, each in a world frame of its own. The frames of all of
them are listed, and `lifting.alignment` keeps the model that fits the scan.
"""

import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from pipeline.datasets.captures.base import Capture
from pipeline.datasets.captures.photos import fitted, present_photos
from pipeline.datasets.formats.colmap import colmap_files, read_colmap
from pipeline.datasets.formats.frame_images import read_photo, require_frame_count
from pipeline.datasets.formats.paths import named_file
from pipeline.records import Array
from pipeline.records.views import Camera, Frame, Photo

# Where models are looked for. The first group that has any gives them all.
MODEL_FOLDERS = (("sparse/*", "sparse"), ("colmap/sparse/*", "colmap/sparse", "colmap"))


@dataclass(frozen=True)
class _Model:
    folder: Path
    shots: dict[str, tuple[Array, Camera]]  # by the photo's name
    photos: dict[str, Path]


@dataclass(frozen=True)
class Reader(Capture):
    project: Path
    model_folders: list[Path]

    @classmethod
    def find(cls, path: Path) -> Self | None:
        groups = [[each for pattern in group for each in sorted(path.glob(pattern))] for group in MODEL_FOLDERS]
        groups += [[path], sorted(path.glob("[0-9]*"))]  # users may also name a model, or sparse/ itself
        for folders in groups:
            if models := list(filter(colmap_files, folders)):
                return cls(_project_of(path), models)
        return None

    @property
    def files(self) -> list[Path]:
        listings = [path for folder in self.model_folders for path in colmap_files(folder)]
        photos = {path for model in self._models for path in model.photos.values()}
        return listings + sorted(filter(Path.is_file, photos))

    def frames(self) -> list[Frame]:
        with_photos = [model for model in self._models if any(map(Path.is_file, model.photos.values()))]
        return [frame for model in with_photos or self._models[:1] for frame in self._frames_of(model)]

    @property
    def _images(self) -> Path:
        return self.project / "images" if (self.project / "images").is_dir() else self.project

    @cached_property
    def _models(self) -> list[_Model]:
        return list(map(self._read_model, self.model_folders))

    def _read_model(self, folder: Path) -> _Model:
        _, listing = colmap_files(folder)
        shots = read_colmap(folder)
        require_frame_count(len(shots), listing)
        images = self._images
        owner = images if images.is_symlink() else self.project
        return _Model(folder, shots, {name: named_file(name, listing, owner, images) for name in shots})

    def _frames_of(self, model: _Model) -> list[Frame]:
        _, listing = colmap_files(model.folder)
        frames = []
        for name in present_photos(model.photos, listing, self._images):
            pose, camera = model.shots[name]
            load = partial(_read_frame, model.photos[name], camera)
            frames.append(Frame(name, pose, load, reconstruction=str(model.folder)))
        return frames


def _project_of(path: Path) -> Path:
    """The folder that holds images/. It lies above `path` only where that names a model, or a folder of models."""
    named = Path(os.path.normpath(path.absolute()))
    folder = named
    while not (folder / "images").is_dir():
        is_below_project = folder.name in ("sparse", "colmap") or colmap_files(folder)
        if not is_below_project or folder == folder.parent:
            return path
        folder = folder.parent
    return path if folder == named else folder


def _read_frame(path: Path, camera: Camera) -> Photo:
    image, size = read_photo(path)
    return Photo(fitted(camera, size, path), image)
