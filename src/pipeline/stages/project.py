"""Points and views to the links between them."""

from pathlib import Path

from pipeline.lifting.projection import link_points
from pipeline.planning.jobs import Job
from pipeline.records.scans import Points
from pipeline.records.views import Links
from pipeline.settings.preparation import ProjectionSettings
from pipeline.stages.running import for_each_scene_with, job_threads
from pipeline.store.artifacts import Notes, load, load_views


def run(job: Job) -> None:
    settings = job.setting("projection", ProjectionSettings)

    def work(_: str, inputs: dict[str, Path]) -> tuple[Links, Notes]:
        links = link_points(load(inputs["points"], Points).xyz, load_views(inputs["views"]), settings, job_threads())
        return links, {"coverage": float((links.count > 0).mean())}

    for_each_scene_with(job, lambda: work)
