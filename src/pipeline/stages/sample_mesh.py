"""A scan to the points that a model sees."""

from pathlib import Path

from pipeline.geometry.sampling import sample_points
from pipeline.planning.jobs import Job
from pipeline.records.scans import Points, Scan
from pipeline.settings.preparation import SamplingSettings
from pipeline.stages.running import for_each_scene
from pipeline.store.artifacts import Notes, load


def run(job: Job) -> None:
    settings, neighbours = job.setting("sampling", SamplingSettings), job.setting("neighbours", int)

    def work(_: str, inputs: dict[str, Path]) -> tuple[Points, Notes]:
        points = sample_points(load(inputs["scan"], Scan), settings, neighbours)
        return points, {"points": len(points.xyz)}

    for_each_scene(job, work)
