"""The long accuracy runs, most on the real scans in SCENELIFT_TEST_DATA. Each is timed from an empty cache."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from benchmarks import corrections, like, words
from pipeline.planning.template import make_working_folder

Scores = dict[str, float]


@dataclass(frozen=True)
class Goal:
    minutes: float = math.inf
    scores: Scores = field(default_factory=dict)  # to reach
    floor: str | None = None  # an experiment that runs afterwards, untimed
    gains: Scores = field(default_factory=dict)  # to reach over the floor

    def is_met(self, found: Scores) -> bool:
        wanted = self.scores | {f"{score}_gain": gain for score, gain in self.gains.items()}
        return found.get("minutes", 0) <= self.minutes and all(found[name] >= least for name, least in wanted.items())


GOALS = {
    "nyuv2_plus": Goal(30, {"miou": 0.60}, "nyuv2_probe", {"miou": 0.04}),
    "nyuv2_quick": Goal(8, {"miou": 0.55}),
    "nyuv2": Goal(30, {}, "clip_probe", {"miou": 0}),
    "nyuv2_gacnet": Goal(30, {"miou": 0.30}),
    "few_frames": Goal(floor="few_frames_probe", gains={"miou": 0}),
    "no_photos": Goal(scores={"miou": 0.42}, floor="no_photos_probe"),
    "demo": Goal(scores={"miou": 0.4}),
    "scannet200": Goal(20, {"miou": 0.70, "ap50": 0.50}),
    "scannet200_gacnet": Goal(20, {"miou": 0.60}),
    "tabletop": Goal(30, {"ap50": 0.70}),
    "tabletop_plus": Goal(30, {"miou": 0.98, "ap50": 0.90, "ap": 0.75}),
    "hard_rooms_plus": Goal(
        scores={"miou": 0.75, "ap50": 0.88}, floor="hard_rooms", gains={"miou": 0.05, "miou_rare": 0.10, "ap50": 0.10}
    ),
    "words": Goal(25 / 60, {"miou": 0.65}),
    "words_nyu": Goal(scores={"miou": 0.45}),
    "words_nyu_bare": Goal(scores={"miou": 0.30}),
    "words_kitchen_scans": Goal(scores={"f1": 0.75}),
    "words_tabletop": Goal(scores={"f1": 0.75}),
    "words_hard_rooms": Goal(scores={"f1": 0.75}),
    "words_captures": Goal(scores={"chair_is_whole": 1, "has_one_tv": 1}),
    "corrections_kitchen": Goal(scores={"miou_20": 0.80}),
    "like": Goal(scores={"miou_gain": 0.05}),
}
BY_PRODUCTS = {  # of the runs above
    "words_again": Goal(5 / 60),
    "words_bare": Goal(scores={"miou": 0.50}),
    "query": Goal(5 / 60),
    "corrections_hard_rooms": Goal(scores={"miou_20": 0.75, "spread_gain": 0}),
}
EXPERIMENTS = {  # beside the shipped ones
    "clip_probe": {"extends": "nyuv2", "model": {"name": "probe"}, "encoder": {"name": "clip-b16"}},
    "few_frames": {"extends": "nyuv2_plus", "dataset": "few_frames"},
    "few_frames_probe": {"extends": "nyuv2_probe", "dataset": "few_frames"},
    "no_photos": {"extends": "nyuv2_plus", "views": {"virtual": True}},
    "no_photos_probe": {"extends": "nyuv2_probe", "views": {"virtual": True}},
    "tabletop": {"dataset": "tabletop", "model": {"voxel_size": 0.007}},
    "tabletop_plus": {"extends": ["tabletop", "plus"]},
    "hard_rooms_plus": {"extends": ["hard_rooms", "plus"]},
}
FEW_FRAMES = 20


def run(name: str, data: Path, folder: Path) -> dict[str, Scores]:
    if name.startswith("words"):
        return words.run(name, data, folder)
    if name in ("corrections_kitchen", "like"):
        return (like if name == "like" else corrections).run(data)
    prepare(data, folder)
    start = time.perf_counter()
    found = scores_of(name, folder)
    minutes = (time.perf_counter() - start) / 60
    if floor := GOALS[name].floor:
        found |= {f"{score}_gain": found[score] - value for score, value in scores_of(floor, folder).items()}
    return {name: {"minutes": minutes, **found}}


def prepare(data: Path, folder: Path) -> None:
    make_working_folder(folder)
    datasets = {
        "nyuv2": {"root": str(data / "nyu")},
        "few_frames": {"format": "nyuv2", "root": str(with_few_frames(data / "nyu", folder / "few_frames"))},
        "scannet": {"root": str(data / "kitchen-scannet")},
        "tabletop": {"format": "folder", "root": str(data / "tabletop")},
    }
    config = {"preset": "cpu", "datasets": datasets, "experiments": EXPERIMENTS}
    (folder / "accept.yaml").write_text(yaml.safe_dump(config))


def with_few_frames(source: Path, root: Path) -> Path:
    """The same dataset, with evenly spaced frames of its training list."""
    root.mkdir()
    for entry in source.iterdir():
        if entry.name != "train.txt":
            (root / entry.name).symlink_to(entry)
    frames = (source / "train.txt").read_text().split()
    (root / "train.txt").write_text("\n".join(frames[:: math.ceil(len(frames) / FEW_FRAMES)]))
    return root


def scores_of(experiment: str, folder: Path) -> Scores:
    """Those that are defined."""
    target = f"results/{experiment}/metrics.json"
    command = [sys.executable, "-m", "snakemake", target, "--cores", "2", "--configfile", "accept.yaml"]
    subprocess.run(command, cwd=folder, check=True)
    metrics = json.loads((folder / target).read_text())
    found = metrics["semantic"] | metrics["instance"]
    return {score: found[score] for score in ("miou", "miou_rare", "ap50", "ap") if found.get(score) is not None}


def main(names: list[str]) -> int:
    if "SCENELIFT_TEST_DATA" not in os.environ:
        sys.exit("Set SCENELIFT_TEST_DATA to the folder that holds nyu, kitchen-scannet, kitchen-capture and the rest.")
    data = Path(os.environ["SCENELIFT_TEST_DATA"]).resolve()
    results: dict[str, Scores] = {}
    for name in names or GOALS:
        with tempfile.TemporaryDirectory() as scratch:
            results |= run(name, data, Path(scratch))
    Path("results").mkdir(exist_ok=True)
    Path("results/acceptance.json").write_text(json.dumps(results, indent=2) + "\n")
    missed = 0
    for name, found in results.items():
        goal = (GOALS | BY_PRODUCTS).get(name, Goal())  # some are only reported
        is_met = goal.is_met(found)
        print(name, *(f"{key} {value:.3f}" for key, value in found.items()), "met" if is_met else f"MISSED {goal}")
        missed += not is_met
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
