"""Points to their normals."""

from pathlib import Path

from pipeline.geometry.normals import estimate_normals
from pipeline.planning.jobs import Job
from pipeline.records.scans import Normals, Points, Scan
from pipeline.settings.preparation import NormalSettings
from pipeline.stages.running import for_each_scene
from pipeline.store.artifacts import Notes, load


def run(job: Job) -> None:
    neighbours = job.setting("normals", NormalSettings).neighbours

    def work(_: str, inputs: dict[str, Path]) -> tuple[Normals, Notes]:
        return estimate_normals(load(inputs["scan"], Scan), load(inputs["points"], Points), neighbours), {}

    for_each_scene(job, work)
