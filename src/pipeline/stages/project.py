"""Points and views to the links between them."""

from pipeline.lifting.projection import link_points
from pipeline.records.scans import Points
from pipeline.records.views import Links, View
from pipeline.settings.preparation import ProjectionSettings
from pipeline.stages.worker import Worker


def make(points: Points, views: list[View], projection: ProjectionSettings, worker: Worker) -> Links:
    links = link_points(points.xyz, views, projection, worker.threads)
    worker.notes["coverage"] = float((links.count > 0).mean())
    return links
