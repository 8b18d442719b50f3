"""A split's predictions, or its truth, to an archive in a benchmark's own format."""

import logging
import zipfile
from collections.abc import Iterator
from pathlib import Path

from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE, progress
from pipeline.records.labels import LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.scoring.benchmark_files import check_archive
from pipeline.scoring.submission import submission_files, truth_files
from pipeline.store.artifacts import load, load_prediction
from pipeline.store.files import atomically

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    output, labels = Path(job.outputs[0]), job.setting("labels", LabelSet)
    with atomically(output) as draft:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in _files(job, labels):
                archive.writestr(name, content)
            unpacked = sum(entry.file_size for entry in archive.infolist())
        if job.settings["kind"] != "truth":
            vertices = {item.scene: len(load(job.paths(item)["scan"], Scan).xyz) for item in job.items}
            check_archive(draft, labels, job.settings["task"], vertices)
    log.log(ANNOUNCE, "%s holds %d scenes, %.1f MB unpacked.", output, len(job.items), unpacked / 1e6)
    if job.settings["kind"] == "submission":
        log.log(ANNOUNCE, "They are not scored here: only the server has their labels.")
        if not job.settings["official"]:
            log.warning("They are not the official test list, all of which the server expects. Check your test list.")


def _files(job: Job, labels: LabelSet) -> Iterator[tuple[str, bytes]]:
    for item in progress(job.items, "Packing"):
        paths, task = job.paths(item), job.settings["task"]
        if job.settings["kind"] == "truth":
            yield from truth_files(item.scene, load(paths["truth"], Truth), labels, task)
        else:
            yield from submission_files(item.scene, load_prediction(paths["prediction"]), labels, task)
