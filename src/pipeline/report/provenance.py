"""What made a result, and what each stage cost."""

import json
import platform
import shutil
import subprocess
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from pipeline.store.tables import read_table

LIBRARIES = ("torch", "numba", "numpy", "timm", "zarr")
RULES = (
    "ingest",
    "sample_mesh",
    "estimate_normals",
    "select_views",
    "encode_views",
    "project",
    "make_blocks",
    "train",
    "predict",
    "evaluate",
)
SUMMED = ("seconds", "views", "virtual", "skipped_frames", "dropped_virtual_views")


def software() -> dict[str, Any]:
    versions = {name: version(name) for name in ("scenelift", *LIBRARIES)}
    return {"versions": versions | {"python": platform.python_version()}, "commit": _commit()}


def _commit() -> str | None:
    """Of the checkout that this runs from, or else the one that pip installed from."""
    checkout = Path(__file__).parents[3]
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(checkout), "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(distribution("scenelift").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def stage_costs(manifests: list[Path]) -> dict[str, dict[str, Any]]:
    """Totals by rule. Seconds are what each artifact took when it was made, without start-up."""
    rows = [row | json.loads(row["notes"]) for path in manifests for row in read_table(path)[0].to_pylist()]
    costs = {}
    for rule in RULES:
        if own := [row for row in rows if row["rule"] == rule]:
            totals = {
                key: sum(row.get(key, 0) for row in own) for key in ("bytes", *SUMMED) if any(key in row for row in own)
            }
            if "coverage" in own[0]:
                totals["coverage"] = sum(row["coverage"] for row in own) / len(own)
            costs[rule] = {"scenes": len({row["scene"] for row in own} - {""}) or None, **totals}
    return costs
