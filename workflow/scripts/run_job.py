"""Run one job: run_job.py PACKAGE_INIT PLAN LOG.

A job runs the code that planned it, whatever has been edited since. The package comes by its path, so a conda
environment needs only its dependencies.
"""

import gc
import json
import os
import shutil
import sys
import tempfile
import zipfile
from atexit import register
from functools import cached_property
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path


class PlannedCode:
    """Finds the package's modules. The installed files serve while unchanged, as their kernels are compiled."""

    def __init__(self, installed: Path, snapshot: Path) -> None:
        self.installed = installed
        with zipfile.ZipFile(snapshot) as archive:
            self.planned = {name: archive.read(name) for name in archive.namelist()}
        self.is_edited = not all(map(self._is_as_planned, self.planned))

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, *parts = name.split(".")
        for file in ("/".join([*parts, "__init__.py"]), f"{'/'.join(parts)}.py") if package == "pipeline" else ():
            if file in self.planned:
                root = self.installed if not self.is_edited and self._is_as_planned(file) else self._unpacked
                return spec_from_file_location(name, root / file)
        return spec_from_file_location(name, self.installed / "__init__.py") if name == "pipeline" else None

    def _is_as_planned(self, name: str) -> bool:
        return (self.installed / name).is_file() and (self.installed / name).read_bytes() == self.planned[name]

    @cached_property
    def _unpacked(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="scenelift-"))
        register(shutil.rmtree, folder, ignore_errors=True)
        for name, data in self.planned.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder


def main(package: str, plan: str, log: str) -> int:
    # Snakemake sets the first to the job's `threads`. More threads than processors would spin against each other.
    processors = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    threads = min(int(os.environ.get("OMP_NUM_THREADS", "1")), processors)
    os.environ.update({f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")})

    gc.set_threshold(200_000)  # frequent collections slow the import of torch

    snapshot = Path(plan).parents[2] / json.loads(Path(plan).read_bytes())["snapshot"]
    if not snapshot.is_file():
        print(f"Error: {snapshot}, the code that planned this job, is gone. Run Snakemake again.", file=sys.stderr)
        return 1
    sys.meta_path.insert(0, PlannedCode(Path(package).parent, snapshot))
    from pipeline.stages.running import run_job

    return run_job(Path(plan), Path(log))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
