"""A split's predictions to an archive in a benchmark's own format."""

import logging
import zipfile
from pathlib import Path

from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE, progress
from pipeline.records.labels import LabelSet
from pipeline.records.scans import Points
from pipeline.scoring.benchmark_files import check_archive
from pipeline.scoring.submission import submission_files
from pipeline.stages.running import publishing
from pipeline.store.artifacts import load, load_prediction

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    output, labels, task = Path(job.outputs[0]), job.setting("labels", LabelSet), job.settings["task"]
    vertices = {}
    with publishing(job) as draft:
        with zipfile.ZipFile(draft / output.name, "w", zipfile.ZIP_DEFLATED) as archive:
            for item in progress(job.items, "Packing"):
                paths = job.paths(item)
                prediction = load_prediction(paths["prediction"]).at(load(paths["points"], Points).nearest)
                vertices[item.scene] = len(prediction.label)
                for member, content in submission_files(item.scene, prediction, labels, task):
                    archive.writestr(member, content)
            unpacked = sum(entry.file_size for entry in archive.infolist())
        check_archive(draft / output.name, labels, task, vertices)
    log.log(ANNOUNCE, "%s holds %d scenes, %.1f MB unpacked.", output, len(job.items), unpacked / 1e6)
    if job.settings["kind"] == "submission":
        log.log(ANNOUNCE, "They are not scored here: only the server has their labels.")
        if not job.settings["official"]:
            log.warning("They are not the official test list, all of which the server expects. Check your test list.")
