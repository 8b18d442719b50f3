"""A transforms.json with the images that it names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pipeline.datasets.captures.base import Capture
from pipeline.datasets.captures.photos import photo_frames
from pipeline.datasets.formats.nerfstudio import read_transforms
from pipeline.records.views import Frame


@dataclass(frozen=True)
class Reader(Capture):
    listing: Path

    @classmethod
    def find(cls, path: Path) -> Self | None:
        listing = path if path.is_file() else path / "transforms.json"
        return cls(listing) if listing.is_file() and listing.suffix.lower() == ".json" else None

    @property
    def files(self) -> list[Path]:
        return [self.listing.parent, *self.listing.parent.glob("images")]

    def frames(self) -> list[Frame]:
        return photo_frames(self.listing, self.listing.parent, *read_transforms(self.listing))
