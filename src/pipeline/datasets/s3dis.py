"""S3DIS, in either release. A scene is named `Area_5_office_1`. It has no images, so its views are rendered."""

import io
import logging
import re
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.datasets.base import Dataset, SceneFiles, Split
from pipeline.datasets.label_sets import benchmark_labels, packaged_lines
from pipeline.datasets.scans.base import ScanFile
from pipeline.errors import InputError, reading, some
from pipeline.records import Array
from pipeline.records.labels import LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Frame

log = logging.getLogger(__name__)

RELEASES = ("Stanford3dDataset_v1.2", "Stanford3dDataset_v1.2_Aligned_Version")
COLUMNS = 6  # x, y, z, red, green and blue
OBJECT_FILE = re.compile(r"([A-Za-z]+)_\d+\.txt")
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Reader(Dataset):
    how_to_get = "S3DIS needs a signed agreement with Stanford: see http://buildingparser.stanford.edu/dataset.html."
    label_sets = ("s3dis",)

    def label_set(self, name: str) -> LabelSet:
        return benchmark_labels(name)

    def scene_name(self, entry: str) -> str:
        return entry.replace("/", "_")

    def official_split(self, name: str) -> list[str]:
        return self._of_split(name, [line.replace(",", "_") for line in packaged_lines("s3dis_rooms.csv")[1:]])

    def unlisted_split(self, name: str) -> Split:
        """A tree with most of the official rooms must have them all; a smaller one is a user's own selection."""
        found = self._of_split(name, sorted(f"{room.parent.name}_{room.name}" for room in self._top.glob("Area_*/*/")))
        official = self.official_split(name)
        if 2 * len(set(found) & set(official)) > len(official):
            return Split(name, official, True)
        return Split(name, found, False)

    def describe(self) -> dict[str, object]:
        """Only the unaligned release has angle files. Rooms are read as stored, and never turned."""
        return {"release": "v1.2" if any(self._top.glob("Area_*/Area_*_alignmentAngle.txt")) else "v1.2 aligned"}

    def files(self, scene: str) -> SceneFiles:
        objects = self._objects(scene) or [self._annotations(scene) / "<class>_<number>.txt"]
        return SceneFiles(objects, objects, None)

    def scan(self, scene: str) -> Scan:
        """The annotation files, joined in name order; the room's own file has no labels and may differ."""
        folder = self._annotations(scene)
        objects = self._objects(scene)
        if strays := sorted(path.name for path in folder.iterdir() if path not in objects):
            log.warning("Skipped %s in %s", some(strays), folder)
        rows = np.concatenate([_read_points(path) for path in objects])
        return ScanFile(folder, rows[:, :3], rows[:, 3:].round().clip(0, 255).astype(np.uint8)).as_stored()

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        """A class outside the 13, such as stairs, is clutter."""
        objects = self._objects(scene)
        sizes = [sum(1 for line in path.read_bytes().splitlines() if line.strip()) for path in objects]
        names = [path.name.split("_")[0].lower() for path in objects]
        label = np.array([labels.names.index(name if name in labels.names else "clutter") for name in names], np.int32)
        return Truth(label.repeat(sizes), np.arange(1, len(objects) + 1, dtype=np.int32).repeat(sizes))

    def frames(self, scene: str) -> list[Frame]:
        return []

    @cached_property
    def _top(self) -> Path:
        return next((self.root / name for name in RELEASES if (self.root / name).is_dir()), self.root)

    def _of_split(self, name: str, scenes: list[str]) -> list[str]:
        held_out = f"Area_{self.settings.test_area}_"
        return [scene for scene in scenes if name == ("val" if scene.startswith(held_out) else "train")]

    def _annotations(self, scene: str) -> Path:
        area = len("Area_5")
        return self._top / scene[:area] / scene[area + 1 :] / "Annotations"

    def _objects(self, scene: str) -> list[Path]:
        return sorted(path for path in self._annotations(scene).glob("*.txt") if OBJECT_FILE.fullmatch(path.name))


def _read_points(path: Path) -> Array:
    with reading(path):
        data = path.read_bytes()
        if CONTROL_BYTE.search(data):
            data = b"\n".join(_repaired(line, path, number) for number, line in enumerate(data.splitlines(), 1))
        if not data.strip():
            return np.zeros((0, COLUMNS))
        rows = np.loadtxt(io.StringIO(data.decode("utf-8-sig"), None), ndmin=2, comments=None)
        if rows.shape[1] != COLUMNS:
            raise ValueError(f"its lines have {rows.shape[1]} numbers, not x y z r g b")
    return rows


def _repaired(line: bytes, path: Path, number: int) -> bytes:
    """Both releases have a line in which a control byte replaced a space or a digit."""
    if not CONTROL_BYTE.search(line):
        return line
    for guess in b" ", b"0":
        if len((mended := CONTROL_BYTE.sub(guess, line)).split()) == COLUMNS:
            log.warning("Line %d of %s has a control byte, read as %r", number, path, guess.decode())
            return mended
    raise InputError(f"Line {number} of {path} is damaged beyond repair. Download it again.")
