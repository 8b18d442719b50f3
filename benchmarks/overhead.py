"""What Snakemake and the command cost beside the work itself. Writes results/overhead.json."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks.timing import seconds
from pipeline.datasets.label_sets import packaged_lines
from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.planning.planner import Planner
from pipeline.planning.template import make_working_folder
from pipeline.stages.running import publishing
from pipeline.store.tables import read_table
from tests.support.files import write, write_ply

SMALL_SCENES = 200
DATA = Path(os.environ.get("SCENELIFT_TEST_DATA", "")).resolve()


def snakemake(*arguments: str) -> str:
    command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "2"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stderr


def idle() -> dict[str, float]:
    """ScanNet's 1,513 scenes with nothing to do. Such a run opens no scan and no artifact, so empty files stand in."""
    write(Path("data/scannet/scannetv2-labels.combined.tsv"), "")
    for scene in packaged_lines("scannetv2_train.txt") + packaged_lines("scannetv2_val.txt"):
        for suffix in "_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json", ".sens":
            write(Path("data/scannet/scans", scene, scene + suffix), "")
    planner = Planner(yaml.safe_load(Path("config/config.yaml").read_text()))
    final = planner.report("scannet200")
    for manifest in final.needs["all"]:
        for place in *planner.planned(Path(manifest).stem).outputs, manifest:
            write(Path("cache", place), "")
    with publishing(final) as draft:
        for output in final.outputs:
            write(draft / Path(output).name, "")
    snakemake("results/scannet200/metrics.json", "--touch")
    assert "Nothing to be done" in snakemake("results/scannet200/metrics.json")
    return {"seconds": seconds(lambda: snakemake("results/scannet200/metrics.json"), 3)}


def small_scenes() -> dict[str, float]:
    """Preparing small synthetic rooms of eight views. The time in which no scene is worked on is overhead."""
    write(Path("data/small/classes.txt"), "low\nhigh\n")
    for number in range(SMALL_SCENES):
        scan = generate_room(number, spacing=0.07)[0]
        write_ply(
            Path(f"data/small/{'val' if number < 20 else 'train'}/{number}.ply"),
            scan.xyz,
            scan.rgb,
            scan.faces,
            label=np.int32(scan.xyz[:, 2] > 1),
        )
    config = {"preset": "cpu", "datasets": {"small": {"format": "folder", "root": "data/small"}}}
    write(
        Path("small.yaml"),
        yaml.safe_dump(config | {"experiments": {"small": {"dataset": "small", "views": {"count": 8}}}}),
    )
    return _preparing("small")


def nyu() -> dict[str, float]:
    """The same for the 1,136 real frames in SCENELIFT_TEST_DATA, with the quickest recipe."""
    write(Path("small.yaml"), yaml.safe_dump({"datasets": {"nyuv2": {"root": str(DATA / "nyu")}}}))
    return _preparing("nyuv2_quick")


def _preparing(experiment: str) -> dict[str, float]:
    start = time.perf_counter()
    snakemake(f"results/{experiment}/metrics.json", "--configfile", "small.yaml", "--omit-from", "train")
    total = time.perf_counter() - start
    ends = [
        ((Path("cache") / row["artifact"]).stat().st_mtime, json.loads(row["notes"]).get("seconds", 0))
        for manifest in Path("cache/jobs").glob("*/*.parquet")
        for row in read_table(manifest)[0].to_pylist()
    ]
    busy = reached = 0.0
    for first, last in sorted((end - length, end) for end, length in ends):
        busy, reached = busy + max(0.0, last - max(first, reached)), max(reached, last)
    return {
        "seconds": total,
        "overhead_share": 1 - busy / total,
        "jobs": len(list(Path("cache/jobs").glob("*/*.parquet"))),
    }


def help_text() -> dict[str, float]:
    return {
        "seconds": seconds(
            lambda: subprocess.run(
                [Path(sys.executable).with_name("scenelift"), "--help"], check=True, capture_output=True
            )
        )
    }


def main(names: list[str]) -> None:
    results, home = {}, Path.cwd()
    for measure in help_text, idle, small_scenes, *([nyu] if (DATA / "nyu").is_dir() else []):
        if measure.__name__ in (names or [measure.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                make_working_folder(Path(folder))
                os.chdir(folder)
                results[measure.__name__] = measure()
                os.chdir(home)
            print(measure.__name__, results[measure.__name__], flush=True)
    write(Path("results/overhead.json"), results)


if __name__ == "__main__":
    main(sys.argv[1:])
