"""A working folder in which the tests run real Snakemake."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import yaml
from pyarrow import parquet

import pipeline
from pipeline.planning.template import TEMPLATE, make_working_folder
from support.files import write

TINY = {
    "preset": "cpu",
    "views": {"count": 4},
    "encoder": {"name": "mobilenetv3"},
    "model": {
        "voxel_size": 0.12,
        "depths": [1, 1],
        "channels": [16, 32],
        "heads": [2, 4],
        "strides": [2],
        "window_edges": [5, 7],
    },
    "training": {"steps": 100, "learning_rate": 0.01, "validations": 2},
}
PREPARATION = {
    "ingest",
    "ingest_labels",
    "sample_mesh",
    "estimate_normals",
    "select_views",
    "encode_views",
    "project",
    "make_blocks",
}
FROM_PREDICT = {"predict", "evaluate", "report"}
FROM_TRAIN = {"train", *FROM_PREDICT}


class Project:
    def __init__(self, folder):
        make_working_folder(folder)
        self.folder = folder
        self.environment = dict(os.environ)
        self.cores = 2

    def copied_to(self, folder):
        copy = Project(folder)
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return copy

    def configure(self, **config):
        write(self.folder / "mine.yaml", yaml.safe_dump(config, sort_keys=False))

    def reinstall(self, folder):
        """From now on the runs use a copy of the package, which a test may edit."""
        package = shutil.copytree(Path(pipeline.__file__).parent, folder / "pipeline", copy_function=shutil.copy)
        for part in "workflow", "envs":
            shutil.copytree(TEMPLATE / part, package / "template" / part, dirs_exist_ok=True)
        self.environment["PYTHONPATH"] = str(folder)
        return package

    def start(self, *arguments):
        command = [
            sys.executable,
            "-m",
            "snakemake",
            *arguments,
            "--cores",
            str(self.cores),
            "--configfile",
            "mine.yaml",
        ]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, start_new_session=True, **streams)

    def run(self, *arguments, fails=False):
        process = self.start(*arguments)
        try:
            output = process.communicate(timeout=900)[0]
        finally:
            kill(process)
        assert bool(process.returncode) == fails, output
        return output

    def command(self, *arguments, fails=False):
        program = Path(sys.executable).with_name("scenelift")
        run = subprocess.run(
            [program, *arguments], cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        assert bool(run.returncode) == fails, run.stderr
        return run.stdout + run.stderr

    def due(self, *targets):
        """The rules that a run would start."""
        return rules_in(self.run("--dry-run", *targets))

    def metrics(self, experiment):
        return json.loads((self.folder / "results" / experiment / "metrics.json").read_text())

    def predicted(self, experiment, scene):
        return parquet.read_table(self.folder / f"results/{experiment}/predictions/{scene}.parquet")["label"].to_numpy()

    def artifacts(self):
        """Every artifact in the cache, with the time at which it was written."""
        cache = self.folder / "cache"
        files = (path for path in cache.glob("*/**/*") if path.suffix in (".zip", ".parquet", ".safetensors"))
        return {(str(path.relative_to(cache)), path.stat().st_mtime_ns) for path in files if "jobs" not in path.parts}


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def rules_in(output):
    return set(re.findall(r"(?m)^(?:local)?rule (\w+):", output))
