"""The record of finished runs: one small file each, outside the cache and results/, which both get replaced."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import reading
from pipeline.store.files import FORMAT_VERSION, require_version, write_json

RUNS = Path("runs")
ID_LENGTH = 8


@dataclass(frozen=True)
class RunRecord:
    id: str
    experiment: str
    finished: str  # ISO 8601
    commit: str | None
    model: str  # its folder in the cache
    settings: dict[str, Any]
    scores: dict[str, Any]

    def keep(self) -> None:
        """The same run, reached again, keeps its first record."""
        if not (RUNS / f"{self.id}.json").exists():
            write_json(RUNS / f"{self.id}.json", {"format_version": FORMAT_VERSION, **asdict(self)})


def find_run(run_id: str) -> RunRecord | None:
    path = RUNS / f"{run_id}.json"
    if not (re.fullmatch(rf"[0-9a-f]{{{ID_LENGTH}}}", run_id) and path.is_file()):
        return None
    with reading(path, "Restore it from a copy, or delete it."):
        data = json.loads(path.read_bytes())
        require_version(data.pop("format_version"), path)
        return RunRecord(**data)


def all_runs() -> list[RunRecord]:
    return sorted(filter(None, (find_run(path.stem) for path in RUNS.glob("*.json"))), key=lambda run: run.finished)
