"""Published weights into the local cache of huggingface.co, since compute nodes are often offline."""

from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.weights import fetch
from pipeline.planning.jobs import Job
from pipeline.stages.running import write_manifest
from pipeline.store.files import write_json


def run(job: Job) -> None:
    encoders = job.setting("encoders", list[EncoderSpec])
    for encoder in encoders:
        fetch(encoder)
    write_json(job.path(job.outputs[0]), [encoder.model for encoder in encoders])
    write_manifest(job, {})
