"""Synthetic furnished rooms, generated from their names. They need no files."""

import zlib

from pipeline.datasets.base import Dataset, SceneFiles, Split
from pipeline.datasets.synthetic.furniture import CLASSES, FURNITURE
from pipeline.datasets.synthetic.rooms import generate_room, walk_through
from pipeline.records import Frame, LabelSet, Scan, Truth


class Reader(Dataset):
    label_sets = ("synthetic",)

    def require_root(self) -> None:
        """There is none."""

    def label_set(self, name: str) -> LabelSet:
        return LabelSet(name, CLASSES, list(range(len(CLASSES))), [each in FURNITURE for each in CLASSES])

    def split(self, name: str) -> Split:
        count = {"train": self.settings.train_rooms, "val": self.settings.val_rooms}.get(name, 0)
        return Split(name, [f"synthetic_{name}_{number:03d}" for number in range(count)], False)

    def files(self, scene: str) -> SceneFiles:
        return SceneFiles([], [], [])

    def scan(self, scene: str) -> Scan:
        return generate_room(zlib.crc32(scene.encode()))[0]

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        return generate_room(zlib.crc32(scene.encode()))[1]

    def frames(self, scene: str) -> list[Frame]:
        return walk_through(self.scan(scene))
