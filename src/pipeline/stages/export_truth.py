"""The scored split's truth to an archive in a benchmark's own format."""

import zipfile
from pathlib import Path

from pipeline.planning.jobs import Job
from pipeline.progress import progress
from pipeline.records.labels import LabelSet, Truth
from pipeline.scoring.submission import truth_files
from pipeline.stages.running import publishing
from pipeline.store.artifacts import load


def run(job: Job) -> None:
    labels, name = job.setting("labels", LabelSet), Path(job.outputs[0]).name
    with publishing(job) as draft, zipfile.ZipFile(draft / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for item in progress(job.items, "Packing"):
            truth = load(job.paths(item)["truth"], Truth)
            for member, content in truth_files(item.scene, truth, labels, job.settings["task"]):
                archive.writestr(member, content)
