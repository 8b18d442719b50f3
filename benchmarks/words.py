"""Labelling by words, through the command: scores and times on the real kitchen and on a synthetic floor."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import trimesh

from pipeline.datasets.scans.ply import read_ply
from pipeline.datasets.synthetic.furniture import CLASSES
from pipeline.datasets.synthetic.rooms import generate_floor
from pipeline.records import Array

ABSENT = (
    "bathtub,toilet,bed,sofa,piano,bicycle,shower curtain,washing machine,fireplace,stairs,guitar,pillow,treadmill,"
    "aquarium,crib,urinal,pool table,car,tent,dog"
)
FLOOR_SEED = 100  # no setting was chosen on these rooms


def command(*arguments: str | Path) -> float:
    """The seconds that it takes."""
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("scenelift"), *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def mean_iou(predicted: Array, true: Array) -> float:
    """Over the classes that have truth. Unknown counts as wrong."""
    has_truth = true >= 0
    pairs = ((has_truth & (predicted == label), true == label) for label in np.unique(true[has_truth]))
    return float(np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs]))


def run(data: Path, scratch: Path) -> dict[str, dict[str, float]]:
    kitchen = data / "kitchen-capture"
    names = ",".join((kitchen / "classes.txt").read_text().splitlines())
    truth = np.loadtxt(kitchen / "labels.txt", int)
    out = scratch / "out"

    def scored(scan: Path, labels: str, true: Array, *options: str | Path) -> dict[str, float]:
        seconds = command("segment", scan, "--labels", labels, "--out", out, *options)
        label = read_ply(out / "labelled.ply").properties["label"]
        absent = float(((label >= 0) & ~np.isin(label, true)).mean())
        return {"minutes": seconds / 60, "miou": mean_iou(label, true), "given_absent_class": absent}

    mesh = kitchen / "mesh.ply"
    frames = "--frames", kitchen / "frames"
    results = {"words": scored(mesh, names, truth, *frames)}
    results["query"] = {"minutes": command("query", out, "a wooden chair") / 60}
    results["words_siglip2"] = scored(mesh, names, truth, *frames, "--encoder", "siglip2-b16")
    results["words_absent"] = scored(mesh, f"{names},{ABSENT}", truth, *frames)
    results["words_no_frames"] = scored(mesh, names, truth)
    scan, floor = generate_floor(FLOOR_SEED, 2, 2)
    trimesh.Trimesh(scan.xyz, scan.faces, vertex_colors=scan.rgb, process=False).export(scratch / "floor.ply")
    results["words_synthetic_floor"] = scored(scratch / "floor.ply", ",".join(CLASSES), floor.label)
    return results
