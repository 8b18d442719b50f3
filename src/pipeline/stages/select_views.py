"""Recorded frames, once they are known to line up, or else the scan alone, to views with colour and depth."""

from dataclasses import replace

from pipeline.geometry.surfels import Surfels
from pipeline.lifting.alignment import Aligner
from pipeline.lifting.recorded import select_recorded
from pipeline.lifting.virtual import render_virtual
from pipeline.records.scans import Scan
from pipeline.records.views import View
from pipeline.settings.preparation import MAX_VIEWS, ViewSettings
from pipeline.stages.worker import RawScene, Worker

ROOM_AREA = 150.0  # square metres of surface that `views.count` is meant for


def make(source: RawScene, scan: Scan, views: ViewSettings, is_own_scan: bool, worker: Worker) -> list[View]:
    views = replace(views, count=min(_count(scan, views, is_own_scan), MAX_VIEWS))
    frames = None if views.virtual else source.frames()
    if frames is None:
        chosen = render_virtual(scan, views, worker.threads)
        worker.notes["dropped_virtual_views"] = chosen.skipped
    else:
        chosen = select_recorded(scan, Aligner(scan, frames, source.settings.frames).placed(), views)
        worker.notes["skipped_frames"] = chosen.skipped
    worker.notes.update(views=len(chosen.views), virtual=frames is None)
    return chosen.views


def _count(scan: Scan, views: ViewSettings, is_own_scan: bool) -> int:
    """A benchmark's scene gets its protocol's number. A user's scan may be a whole floor."""
    if views.area_per_view:
        return max(views.count, int(Surfels.of(scan).area / views.area_per_view))
    if is_own_scan:
        return views.count * max(1, round(Surfels.of(scan).area / ROOM_AREA))
    return views.count
