"""Published weights into the local cache of huggingface.co, since compute nodes are often offline."""

from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.weights import published_file
from pipeline.planning.jobs import Job
from pipeline.stages.running import write_manifest
from pipeline.store.files import write_json


def run(job: Job) -> None:
    spec = job.setting("encoder", EncoderSpec)
    write_json(job.path(job.outputs[0]), {"model": spec.model, "bytes": published_file(spec).stat().st_size})
    write_manifest(job, {})
