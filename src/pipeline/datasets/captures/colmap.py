"""A COLMAP project: its photos, and the model that poses them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pipeline.datasets.captures.base import Capture
from pipeline.datasets.captures.photos import photo_frames
from pipeline.datasets.formats.colmap import colmap_files, read_colmap
from pipeline.records.views import Frame

MODEL_FOLDERS = "sparse/0", "sparse", "colmap/sparse/0", "colmap", "."


@dataclass(frozen=True)
class Reader(Capture):
    model: Path
    images: Path

    @classmethod
    def find(cls, path: Path) -> Self | None:
        model = next((path / name for name in MODEL_FOLDERS if colmap_files(path / name)), None)
        places = path / "images", path.parent / "images", path.parent.parent / "images"
        return cls(model, next(filter(Path.is_dir, places), path)) if model else None

    @property
    def files(self) -> list[Path]:
        return [*colmap_files(self.model), self.images]

    def frames(self) -> list[Frame]:
        return photo_frames(colmap_files(self.model)[1], self.images, read_colmap(self.model))
