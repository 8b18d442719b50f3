"""The points of a scan without colour to points with the colours that its recorded frames show."""

import logging
from dataclasses import replace

from pipeline.lifting.projection import colours_seen
from pipeline.records.scans import Points, Scan
from pipeline.records.views import Links, View
from pipeline.stages.worker import RawScene

log = logging.getLogger(__name__)


def make(source: RawScene, scan: Scan, points: Points, views: list[View], links: Links, virtual: bool) -> Points:
    if scan.has_colour:
        return points
    if virtual or source.frames() is None:
        log.warning("%s has no colour and no frames are used, so its labels rest on shape alone.", source.name)
        return points
    return replace(points, rgb=colours_seen(points.rgb, views, links))
