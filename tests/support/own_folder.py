"""The smallest experiment on a folder dataset, for the tests of everything but learning."""

import numpy as np

from support.files import write, write_ply
from support.projects import TINY
from support.rooms import generated_room

TARGET = "results/mine/metrics.json"
TRAIN, VAL = "it's $HOME {1}", "1234567e10"
DATASET = {"format": "folder", "root": "data/mine"}
MINE = TINY | {
    "dataset": "mine",
    "model": TINY["model"] | {"image_input": False, "residual": "none"},
    "training": {"steps": 30, "learning_rate": 0.01, "validations": 0},
}


def configure(project, compute=None, dataset=None, experiment=None, cache="cache", **training):
    mine = MINE | {"training": MINE["training"] | training} | (experiment or {})
    datasets = {"mine": DATASET | (dataset or {})}
    project.configure(datasets=datasets, experiments={"mine": mine}, compute=compute or {}, cache=cache)


def write_scan(path, seed, **options):
    scan = generated_room(seed).scan
    return write_ply(path, scan.xyz, scan.rgb, scan.faces, label=np.int32(scan.xyz[:, 2] > 0.1), **options)


def write_dataset(root):
    write(root / "classes.txt", "floor\nrest\n")
    write_scan(root / f"train/{TRAIN}.ply", 0)
    write_scan(root / f"val/{VAL}.ply", 1)
