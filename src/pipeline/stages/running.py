"""Running a job file: the checks before it, the loop over its scenes, and the manifest after it."""

import json
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.datasets.base import Dataset
from pipeline.datasets.readers import open_dataset
from pipeline.errors import InputError
from pipeline.planning.code import code_digest
from pipeline.planning.jobs import Item, Job, read_job
from pipeline.progress import progress, start_logging
from pipeline.settings.datasets import DatasetSettings
from pipeline.settings.validation import validated
from pipeline.stages.processes import own_cards, rank
from pipeline.store.artifacts import Notes, notes_if_whole, save
from pipeline.store.files import write_bytes
from pipeline.store.fingerprints import signature
from pipeline.store.tables import write_table

log = logging.getLogger(__name__)

Work = Callable[[str, dict[str, Path]], tuple[Any, Notes]]  # scene and input artifacts, to a record and its notes

HUNGRY = {
    "train": "compute.micro_batch, training.crop_points, blocks.max_points or compute.scene_memory_gb",
    "fit_scores": "compute.scene_memory_gb",
    "predict": "blocks.max_points or voting.turns",
    "": "views.count or --cores, or raise sampling.spacing",
}


def run_job(path: Path, log_file: Path, has_snapshot: bool = False) -> int:
    """The exit status. `has_snapshot` says that the modules come from the copy that was made at planning."""
    start_logging(log_file, quiet=rank() > 0)
    try:
        job = read_job(path)
        if not has_snapshot and code_digest(job.code.roots, job.code.without) != job.code.digest:
            raise InputError(f"The code of {job.rule} changed after this job was planned. Run Snakemake again.")
        with own_cards(job):
            import_module(job.code.roots[0]).run(job)
        if job.receipt:
            write_bytes(job.receipt, job.name.encode())
    except Exception as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error):
            log.info("The job failed", exc_info=True)
            log.error(
                "Error: %s ran out of memory. Lower %s.", path.parent.name, HUNGRY.get(path.parent.name, HUNGRY[""])
            )
        elif isinstance(error, InputError | OSError):
            log.error("Error: %s", error)
        else:
            log.info("The job failed", exc_info=True)
            raise
        return 1
    return 0


def dataset_of(job: Job) -> Dataset:
    return open_dataset(validated(DatasetSettings, job.context["dataset"], "dataset"))


def job_threads() -> int:
    """As many as Snakemake gave the job."""
    return int(os.environ.get("OMP_NUM_THREADS", "1"))


def for_each_scene(job: Job, work: Work) -> None:
    """Scenes run side by side, a thread each."""
    _finish_scenes(job, lambda: work, job_threads())


def for_each_scene_with(job: Job, prepare: Callable[[], Work]) -> None:
    """Scenes run in turn, for work with threads of its own. `prepare` is called only if some scene is due."""
    _finish_scenes(job, prepare, threads=1)


def _finish_scenes(job: Job, prepare: Callable[[], Work], threads: int) -> None:
    """Keep the artifacts that are whole, finish all the good scenes, then fail naming the bad ones."""
    notes = {output: notes_if_whole(job.path(output)) for output in job.outputs}
    due = [(item, output) for item, output in zip(job.items, job.outputs, strict=True) if notes[output] is None]
    log.info("%d of %d scenes are already done", len(notes) - len(due), len(notes))
    failures = []
    if due:
        work, dataset = prepare(), dataset_of(job) if "raw" in job.context else None

        def attempt(item: Item, output: str) -> None:
            try:
                notes[output] = _make(job, item, output, work, dataset)
            except InputError as error:
                failures.append(f"{item.scene}: {error}")

        with ThreadPoolExecutor(threads) as pool:
            attempts = (pool.map if threads > 1 else map)(attempt, *zip(*due, strict=True))
            deque(progress(attempts, job.rule, total=len(due)), maxlen=0)
    if failures:
        raise InputError(
            "\n".join([f"{job.rule} failed for {len(failures)} of {len(notes)} scenes.", *sorted(failures)])
        )
    rows = zip(job.items, job.outputs, strict=True)
    write_table(job.path(job.manifest), [_row(job, item.scene, output, notes[output] or {}) for item, output in rows])


def _make(job: Job, item: Item, output: str, work: Work, dataset: Dataset | None) -> Notes:
    start = time.perf_counter()
    record, notes = work(item.scene, job.paths(item))
    if dataset and item.signature:
        files = getattr(dataset.files(item.scene), job.context["raw"])
        if item.signature != signature(files or []):
            raise InputError("Its files changed after this job was planned. Run Snakemake again.")
    notes["seconds"] = time.perf_counter() - start
    save(job.path(output), record, notes)
    log.info("Made %s %s", output, notes)
    return notes


def write_manifest(job: Job, notes: Notes) -> None:
    """For a job with one artifact."""
    write_table(job.path(job.manifest), [_row(job, "", job.outputs[0], notes)])


def _row(job: Job, scene: str, artifact: str, notes: Notes) -> dict[str, Any]:
    path = job.path(artifact)
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    return {"rule": job.rule, "scene": scene, "artifact": artifact, "bytes": size, "notes": json.dumps(notes)}
