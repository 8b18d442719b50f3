"""What the reader of a capture layout provides."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from pipeline.records.views import Frame


class Capture(ABC):
    """Finding and listing decode no image, since every Snakemake start does both."""

    @classmethod
    @abstractmethod
    def find(cls, path: Path) -> Self | None:
        """The capture at `path`, which is its folder or the file that lists its frames. None for another layout."""

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """Every file that the frames are read from. A folder stands for the files in it."""

    @abstractmethod
    def frames(self) -> list[Frame]: ...

    @property
    def has_poses(self) -> bool:
        """Without them, the files may well be the images of another layout."""
        return True

    @property
    def parser(self) -> str:
        """The module that reads this layout. Cache keys count it in place of the table."""
        return type(self).__module__
