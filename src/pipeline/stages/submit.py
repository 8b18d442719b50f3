"""The test split's predictions to an archive for a benchmark server."""

import logging
import zipfile
from pathlib import Path

from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE, progress
from pipeline.records import LabelSet
from pipeline.scoring.submission import submission_files
from pipeline.store.artifacts import load_prediction
from pipeline.store.files import atomically

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    output, labels, unpacked = Path(job.outputs[0]), job.setting("labels", LabelSet), 0
    with atomically(output) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for item in progress(job.items, "Packing"):
            prediction = load_prediction(job.paths(item)["prediction"])
            for name, content in submission_files(item.scene, prediction, labels, job.settings["task"]):
                archive.writestr(name, content)
                unpacked += len(content)
    message = "%s holds %d test scenes, %.1f MB unpacked. They are not scored here: only the server has their labels."
    log.log(ANNOUNCE, message, output, len(job.items), unpacked / 1e6)
