"""What the cache holds that nothing uses any more."""

import glob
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
MODELS = "train/*", "kept/*"
DRAFT_SECONDS = 3600  # a younger one may still be written to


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
    """In use is what the config's experiments need now, and what is behind anything that results/ holds."""
    cache, used = planner.cache, {snapshot_name(), *_behind_results(planner.cache)}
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


def _behind_results(cache: Path) -> Iterator[str]:
    for receipt in RESULTS.rglob(receipt_of(Path("*")).name):
        for final in cache.glob(f"jobs/*/{glob.escape(receipt.read_text('utf-8'))}.json"):
            job = stored_job(final)
            yield from (final.relative_to(cache).as_posix(), *job["needs"])
            yield from (artifact for item in job["items"] for artifact in item["artifacts"].values())
            for earlier in ((cache / manifest).with_suffix(".json") for manifest in job["needs"]):
                yield from stored_job(earlier)["outputs"] if earlier.is_file() else ()
