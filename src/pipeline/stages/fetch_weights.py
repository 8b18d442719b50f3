"""Published weights into the local cache of huggingface.co, since compute nodes are often offline."""

from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.weights import fetch
from pipeline.planning.jobs import Job
from pipeline.stages.running import write_manifest
from pipeline.store.files import write_json


def run(job: Job) -> None:
    spec = job.setting("encoder", EncoderSpec)
    fetch(spec)
    write_json(job.path(job.outputs[0]), {"model": spec.model})
    write_manifest(job, {})
