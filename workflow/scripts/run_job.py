"""Run one job file: run_job.py PACKAGE_INIT JOB LOG.

The package comes from the path that planned the job, so a conda environment needs only its dependencies.
"""

import os
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def main(package: str, job: str, log: str) -> int:
    # Snakemake sets the first to the job's `threads`. More threads than processors would spin against each other.
    processors = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    threads = min(int(os.environ.get("OMP_NUM_THREADS", "1")), processors)
    os.environ.update({f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")})
    spec = spec_from_file_location("pipeline", package)
    assert spec and spec.loader
    sys.modules["pipeline"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["pipeline"])

    from pipeline.stages.running import run_job

    return run_job(Path(job), Path(log))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
