"""Points to blocks that fit in memory."""

from pathlib import Path

from pipeline.geometry.blocks import make_blocks
from pipeline.planning.jobs import Job
from pipeline.records.scans import Blocks, Points
from pipeline.settings.preparation import BlockSettings
from pipeline.stages.running import for_each_scene
from pipeline.store.artifacts import Notes, load


def run(job: Job) -> None:
    settings = job.setting("blocks", BlockSettings)

    def work(_: str, inputs: dict[str, Path]) -> tuple[Blocks, Notes]:
        blocks = make_blocks(load(inputs["points"], Points).xyz, settings)
        return blocks, {"blocks": len(blocks)}

    for_each_scene(job, work)
