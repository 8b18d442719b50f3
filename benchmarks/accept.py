"""The long accuracy runs, most on the real scans in SCENELIFT_TEST_DATA. Each is timed from an empty cache."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks import words
from pipeline.planning.template import make_working_folder
from pipeline.store.tables import read_table

RUNS = {  # minutes allowed, and the scores to reach
    "scannet200": (20, {"miou": 0.70, "ap50": 0.50}),
    "scannet200_gacnet": (20, {"miou": 0.60}),
    "tabletop": (30, {"ap50": 0.70}),
    "tabletop_plus": (40, {"ap50": 0.82, "ap": 0.60}),
    "hard_rooms_gain": (math.inf, {"miou": 0.05, "miou_rare": 0.10, "ap50": 0.10}),  # of plus over the paper's recipe
    "words": (1, {"miou": 0.40}),
    "query": (5 / 60, {}),
}


def run(name: str, data: Path, folder: Path) -> dict[str, dict[str, float]]:
    if name == "words":
        return words.run(data, folder)
    start = time.perf_counter()
    if name == "hard_rooms_gain":
        paper, plus = read_table(build("hard_rooms/studies/plus_or_paper.parquet", data, folder))[0].to_pylist()
        scores = {score: plus[f"{score}_mean"] - paper[f"{score}_mean"] for score in RUNS[name][1]}
    else:
        metrics = json.loads(build(f"{name}/metrics.json", data, folder).read_text())
        scores = {"miou": metrics["semantic"]["miou"]} | {key: metrics["instance"][key] for key in ("ap50", "ap")}
    return {name: {"minutes": (time.perf_counter() - start) / 60, **scores}}


def build(result: str, data: Path, folder: Path) -> Path:
    config = {
        "preset": "cpu",
        "datasets": {
            "scannet": {"root": str(data / "kitchen-scannet")},
            "tabletop": {"format": "folder", "root": str(data / "tabletop")},
        },
        "experiments": {
            "tabletop": {"dataset": "tabletop", "model": {"voxel_size": 0.007}},
            "tabletop_plus": {"extends": ["tabletop", "plus"]},
        },
    }
    make_working_folder(folder)
    (folder / "accept.yaml").write_text(yaml.safe_dump(config))
    options = "--cores", "2", "--configfile", "accept.yaml"
    subprocess.run([sys.executable, "-m", "snakemake", f"results/{result}", *options], cwd=folder, check=True)
    return folder / "results" / result


def main(names: list[str]) -> int:
    if "SCENELIFT_TEST_DATA" not in os.environ:
        sys.exit("Set SCENELIFT_TEST_DATA to the folder that holds kitchen-scannet, kitchen-capture and tabletop.")
    data, results = Path(os.environ["SCENELIFT_TEST_DATA"]).resolve(), {}
    for name in names or [name for name in RUNS if name != "query"]:
        with tempfile.TemporaryDirectory() as scratch:
            results |= run(name, data, Path(scratch))
    Path("results").mkdir(exist_ok=True)
    Path("results/acceptance.json").write_text(json.dumps(results, indent=2) + "\n")
    missed = 0
    for name, found in results.items():
        minutes, targets = RUNS.get(name, (math.inf, {}))  # some are only reported
        met = found["minutes"] <= minutes and all(found[score] >= target for score, target in targets.items())
        print(name, *(f"{key} {value:.3f}" for key, value in found.items()), "met" if met else f"MISSED {RUNS[name]}")
        missed += not met
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
