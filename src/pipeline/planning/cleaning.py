"""What the cache holds that nothing uses any more."""

import glob
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.errors import InputError
from pipeline.planning.code import snapshot_name
from pipeline.planning.jobs import RESULTS, receipt_of, stored_job
from pipeline.planning.planner import Planner
from pipeline.planning.steps import STEPS
from pipeline.store.files import DRAFTS, remove
from pipeline.store.runs import find_run

PATTERNS = *(f"{kind}/*.zip" for kind in (*STEPS, "code")), "predictions/*.parquet", "scores/*.parquet", "jobs/*/[!.]*"
FINAL_RULES = "report", "study", "submit"
MODELS = "train/*", "kept/*"
DRAFT_SECONDS = 3600  # a younger one may still be written to
QUEUE_SECONDS = 30 * 86400  # a younger plan that is unfinished may still be waiting in a queue


@dataclass(frozen=True)
class Leftovers:
    """Paths are relative to the cache."""

    cache: Path
    unused: list[str]
    unused_models: list[str]  # unfinished trainings too

    def bytes_in(self, name: str) -> int:
        path = self.cache / name
        return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())

    def model_named(self, name: str) -> str:
        """`name` is a run's id, or the start of a model's key."""
        run = find_run(name)
        wanted = "/".join(Path(run.model).parts[:2]) if run else None
        found = [
            each
            for each in self.unused_models
            if each == wanted or (len(name) > 5 and Path(each).name.startswith(name))
        ]
        if len(found) != 1:
            raise InputError(f"{name} is not one of the unused models. Run `scenelift clean` to list them.")
        return found[0]

    def delete(self, models: Sequence[str]) -> None:
        for lock in self.cache.glob("train/*/lock"):
            try:
                with FileLock(lock, timeout=0):
                    pass
            except Timeout:
                raise InputError(f"The training in {lock.parent} is running. Clean when it has ended.") from None
        for name in (*self.unused, *models):
            remove(self.cache / name)


def find_leftovers(planner: Planner) -> Leftovers:
    """In use is what the config's experiments need now, what is behind results/, and what unfinished plans need."""
    cache, used = planner.cache, {snapshot_name()}
    used |= {name for final in _published(cache) for name in _behind(final, cache)}
    # An abandoned training can still be named for deletion.
    used |= {name for final in _unfinished(cache) for name in _behind(final, cache) if not name.startswith("train/")}
    for name in planner.config.experiments:
        try:
            run = planner.run_of(name)
            jobs = [run.evaluation, *run.jobs.values()]
        except InputError:  # its dataset is not here
            continue
        used |= {run.model, *(path for job in jobs for path in (job.manifest, *job.outputs))}
    used |= {name.removesuffix(".parquet") + ".json" for name in used if name.startswith("jobs/")}
    used |= {name.removesuffix("/model") for name in used}

    def listed(*patterns: str) -> list[str]:
        return sorted(path.relative_to(cache).as_posix() for pattern in patterns for path in cache.glob(pattern))

    drafts = [
        name
        for name in listed(f"*/{DRAFTS}", f"*/*/{DRAFTS}")
        if (cache / name).stat().st_mtime < time.time() - DRAFT_SECONDS
    ]
    unused = [name for name in listed(*PATTERNS) if name not in used]
    models = [name for name in listed(*MODELS) if name not in used and not name.endswith(".partial")]
    return Leftovers(cache, unused + drafts, models)


def _published(cache: Path) -> Iterator[Path]:
    for receipt in RESULTS.rglob(receipt_of(Path("*")).name):
        yield from cache.glob(f"jobs/*/{glob.escape(receipt.read_text('utf-8'))}.json")


def _unfinished(cache: Path) -> Iterator[Path]:
    for final in (path for rule in FINAL_RULES for path in cache.glob(f"jobs/{rule}/[!.]*.json")):
        is_recent = final.stat().st_mtime > time.time() - QUEUE_SECONDS
        if is_recent and not all((cache / manifest).exists() for manifest in stored_job(final)["needs"]):
            yield final


def _behind(final: Path, cache: Path) -> Iterator[str]:
    """The plans that lead to a job, their artifacts, and the code of those that have yet to run."""
    for file in final, *((cache / manifest).with_suffix(".json") for manifest in stored_job(final)["needs"]):
        yield file.with_suffix(".parquet").relative_to(cache).as_posix()
        if file.is_file():
            job = stored_job(file)
            yield from (*job["outputs"], *(name for item in job["items"] for name in item["artifacts"].values()))
            if not file.with_suffix(".parquet").exists():
                yield json.loads(file.read_bytes())["snapshot"]
