"""Views to their patch maps."""

from pathlib import Path

from pipeline.devices import choose_backend
from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.encoders import Encoder
from pipeline.planning.jobs import Job
from pipeline.records.views import PatchMaps
from pipeline.stages.running import Work, for_each_scene_with
from pipeline.store.artifacts import Notes, load_views


def run(job: Job) -> None:
    def prepare() -> Work:
        encoder = Encoder(
            job.setting("encoder", EncoderSpec), choose_backend(job.compute.device, job.compute.precision)
        )

        def work(_: str, inputs: dict[str, Path]) -> tuple[PatchMaps, Notes]:
            return encoder.encode([view.image for view in load_views(inputs["views"])]), {}

        return work

    for_each_scene_with(job, prepare)
