"""Synthetic furnished rooms, generated from their names. They need no files."""

import zlib

from pipeline.datasets.base import Dataset, SceneFiles, Split
from pipeline.datasets.synthetic import furniture
from pipeline.datasets.synthetic.hard import lookalikes
from pipeline.datasets.synthetic.hard.sensor import record_room
from pipeline.datasets.synthetic.rooms import Recording, generate_room, walk_through
from pipeline.records.labels import LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Frame


class Reader(Dataset):
    label_sets = ("synthetic",)

    def require_root(self) -> None:
        """There is none."""

    def label_set(self, name: str) -> LabelSet:
        table = lookalikes if self.settings.hard else furniture
        has_objects = [each in table.FURNITURE for each in table.CLASSES]
        return LabelSet(name, table.CLASSES, list(range(len(has_objects))), has_objects)

    def split(self, name: str) -> Split:
        count = {"train": self.settings.train_rooms, "val": self.settings.val_rooms}.get(name, 0)
        kind = "synthetic_hard" if self.settings.hard else "synthetic"
        return Split(name, [f"{kind}_{name}_{number:03d}" for number in range(count)], False)

    def files(self, scene: str) -> SceneFiles:
        return SceneFiles([], [], [])

    def scan(self, scene: str) -> Scan:
        return self._recording(scene).scan

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        return self._recording(scene).truth

    def frames(self, scene: str) -> list[Frame]:
        return self._recording(scene).frames

    def _recording(self, scene: str) -> Recording:
        seed = zlib.crc32(scene.encode())
        if self.settings.hard:
            return record_room(seed, split=scene.split("_")[-2])
        scan, truth = generate_room(seed)
        return Recording(scan, truth, walk_through(scan))
