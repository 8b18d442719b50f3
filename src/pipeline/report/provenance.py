"""What made a result, and what each stage cost."""

import json
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.store.fingerprints import digest
from pipeline.store.runs import ID_LENGTH, RunRecord
from pipeline.store.tables import read_table

LIBRARIES = ("torch", "numba", "numpy", "timm", "zarr")
SUMMED = ("seconds", "views", "virtual", "skipped_frames", "dropped_virtual_views")


def software(own_version: str) -> dict[str, Any]:
    """The planner knows scenelift's version, which a job's conda environment does not."""
    versions = {"scenelift": own_version} | {name: version(name) for name in LIBRARIES}
    return {"versions": versions | {"python": platform.python_version()}}


def stage_costs(manifests: list[Path]) -> dict[str, dict[str, Any]]:
    """Totals by rule. Seconds are what each artifact took when it was made, without start-up."""
    rows = [row | json.loads(row["notes"]) for path in manifests for row in read_table(path)[0].to_pylist()]
    costs = {}
    for rule in dict.fromkeys(row["rule"] for row in rows if "seconds" in row):
        own = [row for row in rows if row["rule"] == rule]
        noted = [key for key in ("bytes", *SUMMED) if any(key in row for row in own)]
        totals = {key: sum(row.get(key, 0) for row in own) for key in noted}
        if "coverage" in own[0]:
            totals["coverage"] = sum(row["coverage"] for row in own) / len(own)
        costs[rule] = {"scenes": len({row["scene"] for row in own} - {""}) or None, **totals}
    return costs


def record_run(
    experiment: str, commit: str | None, settings: dict[str, Any], scores_file: Path, model: str, **facts: Any
) -> str:
    """Returns the run's id, which follows from all that made its scores."""
    totals = read_table(scores_file)[1]
    run_id = digest(scores_file.stem)[:ID_LENGTH]
    finished = datetime.now(UTC).isoformat(timespec="seconds")
    RunRecord(run_id, experiment, finished, commit, model, settings, facts | totals).keep()
    return run_id
