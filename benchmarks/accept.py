"""The long accuracy runs on the real scans in SCENELIFT_TEST_DATA. Each starts from an empty cache and is timed."""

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

RUNS = {  # experiment: minutes allowed, and the scores to reach
    "scannet200": (20, {"miou": 0.70, "ap50": 0.50}),
    "scannet200_gacnet": (20, {"miou": 0.60}),
    "tabletop": (30, {"ap50": 0.70}),
    "words": (1, {"miou": 0.40}),
    "query": (5 / 60, {}),
}


def run(name: str, data: Path) -> dict[str, dict[str, float]]:
    if name == "words":
        with tempfile.TemporaryDirectory() as scratch:
            return words.run(data, Path(scratch))
    config = {
        "datasets": {
            "scannet": {"root": str(data / "kitchen-scannet")},
            "tabletop": {"format": "folder", "root": str(data / "tabletop")},
        },
        "experiments": {"tabletop": {"dataset": "tabletop", "model": {"voxel_size": 0.007}}},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder, target = Path(scratch), f"results/{name}/metrics.json"
        make_working_folder(folder)
        (folder / "accept.yaml").write_text(yaml.safe_dump(config))
        command = [
            sys.executable,
            "-m",
            "snakemake",
            "--cores",
            "2",
            target,
            "--configfile",
            "config/cpu.yaml",
            "accept.yaml",
        ]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True)
        metrics = json.loads((folder / target).read_text())
    scores = {"miou": metrics["semantic"]["miou"], "ap50": metrics["instance"]["ap50"], "ap": metrics["instance"]["ap"]}
    return {name: {"minutes": (time.perf_counter() - start) / 60, **scores}}


def main(names: list[str]) -> int:
    if "SCENELIFT_TEST_DATA" not in os.environ:
        sys.exit("Set SCENELIFT_TEST_DATA to the folder that holds kitchen-scannet, kitchen-capture and tabletop.")
    data, results = Path(os.environ["SCENELIFT_TEST_DATA"]).resolve(), {}
    for name in names or [name for name in RUNS if name != "query"]:
        results |= run(name, data)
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
