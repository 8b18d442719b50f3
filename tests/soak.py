"""python tests/soak.py [KILLS]: kill the workflow at random moments. It must end as an uninterrupted run does."""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from support.projects import TINY, Project, kill

TARGET = "results/soak/metrics.json"
CONFIG = {
    "datasets": {"synthetic": {"train_rooms": 2, "val_rooms": 1}},
    "experiments": {"soak": TINY | {"dataset": "synthetic", "losses": {"prototype": 0.5}}},
    "compute": {"checkpoint_seconds": 0.3},
}


def outcome(project):
    metrics = project.metrics("soak")
    weights = (project.folder / "results/soak/model/weights.safetensors").read_bytes()
    return metrics["semantic"], metrics["instance"], metrics["coverage"], weights


def jobs_of(process):
    found = []
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * any(part.endswith("run_job.py") for part in child.cmdline()[:2])
    return found


def interrupt(project, delay, victim):
    """Whether the run was still going after `delay` seconds."""
    process = project.start(TARGET)
    with suppress(subprocess.TimeoutExpired):
        output = process.communicate(timeout=delay)[0]
        assert not process.returncode, output
        return False
    jobs = jobs_of(process)
    if victim == "a job" and jobs:
        with suppress(psutil.Error):
            jobs[0].kill()
        process.communicate()
    elif victim == "Snakemake alone":  # its jobs go on, beside the next launch
        process.kill()
        process.wait()
    else:
        kill(process)
        process.communicate()
    return True


def soak(folder, kills, seed=0):
    """Returns how many runs were finished along the way. Each is checked."""
    rng, whole = random.Random(seed), Project(folder / "whole")
    whole.configure(**CONFIG)
    start = time.monotonic()
    whole.run(TARGET)
    longest, finished = (time.monotonic() - start) / 2.5, 0
    while kills:
        project = Project(folder / f"killed {finished}")
        project.configure(**CONFIG)
        while kills and interrupt(
            project, rng.uniform(0.5, longest), rng.choice(["all", "all", "a job", "Snakemake alone"])
        ):
            kills -= 1
        project.run(TARGET)
        assert outcome(project) == outcome(whole)
        finished += 1
    return finished


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 30
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{count} kills in {soak(Path(scratch), count)} runs, each with the uninterrupted one's result")
