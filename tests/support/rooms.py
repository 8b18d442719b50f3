"""Small labelled rooms with frames, as content for the trees that the tests write."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.datasets.readers import open_dataset
from pipeline.datasets.synthetic.furniture import CLASSES
from pipeline.datasets.synthetic.rooms import generate_room, walk_through
from pipeline.geometry.poses import is_rigid
from pipeline.records.scans import Scan
from pipeline.settings.datasets import DatasetSettings

Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True)
class Room:
    scan: Scan
    objects: list  # (class name, vertex indices)
    views: list


def _room(scan, truth, names, frames):
    pairs = np.unique(np.stack([truth.label, truth.instance], 1)[truth.label >= 0], axis=0)
    objects = [(names[label], np.flatnonzero((truth.label == label) & (truth.instance == i))) for label, i in pairs]
    return Room(scan, objects, [frame.load() for frame in frames if is_rigid(frame.pose)])


@cache
def generated_room(seed):
    scan, truth = generate_room(seed, spacing=0.1)
    return _room(scan, truth, CLASSES, walk_through(scan, 6))


@cache
def kitchen(data: Path, number):
    dataset = open_dataset(DatasetSettings("scannet", str(data / "kitchen-scannet")))
    scene = f"scene9000_0{number}"
    scan = dataset.scan(scene)
    labels = dataset.label_set("scannet200")
    return _room(scan, dataset.truth(scene, labels, len(scan.xyz)), labels.names, dataset.frames(scene)[::6])
