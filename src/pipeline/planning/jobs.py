"""A job as a file that says all about it, so that a rule needs no parameters and a worker needs no config.

A job in the cache declares one output to Snakemake, its manifest. Snakemake deletes declared outputs before a job
starts, so the artifacts themselves stay undeclared, and whatever is already whole is kept.
"""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pipeline.errors import reading
from pipeline.planning.code import keep_snapshot, snapshot_name
from pipeline.settings.compute import ComputeSettings
from pipeline.settings.validation import validated
from pipeline.store.files import write_json

T = TypeVar("T")
RESULTS = Path("results")


@dataclass(frozen=True)
class Code:
    roots: tuple[str, ...]  # the first is the stage's module
    without: tuple[str, ...]
    digest: str


@dataclass(frozen=True)
class Item:
    """One scene's part in a job. Artifacts are named by kind, and their paths are relative to the cache."""

    scene: str
    artifacts: dict[str, str]
    role: str = ""
    signature: str = ""  # of the raw files that the job reads


@dataclass(frozen=True)
class Job:
    rule: str
    name: str  # ends in a digest of everything that the job's outputs depend on
    code: Code
    settings: dict[str, Any]  # only what that digest covers, so a stage cannot depend on more
    items: list[Item]
    needs: list[str]  # manifests
    outputs: list[str]  # artifacts, or for a job that writes to results/, files there
    cache: str
    compute: ComputeSettings
    context: dict[str, Any] = field(default_factory=dict)  # places and names, which change no result
    cpus: int = 1  # what it asks of a cluster
    gpus: int = 0

    @property
    def receipt(self) -> Path | None:
        return receipt_of(Path(self.outputs[0])) if Path(self.outputs[0]).parts[0] == RESULTS.name else None

    @property
    def file(self) -> Path:
        return self.path(f"jobs/{self.rule}/{self.name}.json")

    @property
    def manifest(self) -> str:
        return f"jobs/{self.rule}/{self.name}.parquet"

    def path(self, relative: str) -> Path:
        return Path(self.cache, relative)

    def paths(self, item: Item) -> dict[str, Path]:
        return {kind: self.path(relative) for kind, relative in item.artifacts.items()}

    def setting(self, name: str, kind: type[T]) -> T:
        return validated(kind, self.settings[name], name)

    def write(self) -> None:
        """The time stamp makes the file new to Snakemake, which then runs the job."""
        keep_snapshot(Path(self.cache))
        write_json(self.file, {"planned": time.time(), "snapshot": snapshot_name(), "job": plain(self)}, indent=None)


def plain(value: Any) -> Any:
    """Dataclasses and tuples as the dicts and lists of a job file."""
    return json.loads(json.dumps(value, default=vars))


def read_job(path: Path) -> Job:
    """The cache is wherever the file now lies."""
    return validated(Job, stored_job(path) | {"cache": str(path.parents[2])}, str(path))


def stored_job(path: Path) -> dict[str, Any]:
    with reading(path, "Delete it and run again."):
        return json.loads(path.read_bytes())["job"]


def receipt_of(output: Path) -> Path:
    """The file that names the job which last wrote `output` in results/."""
    return output.with_name(f".{output.name}.job")
