"""A user's scan as the models expect it: the room alone, in metres and upright, with the way back to the file."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.orienting import assumed_metres, orient
from pipeline.errors import InputError
from pipeline.geometry.backdrops import find_backdrop
from pipeline.geometry.strays import find_strays
from pipeline.geometry.surfels import Surfels
from pipeline.geometry.upright import turn_upright
from pipeline.geometry.viewing import fitting_cameras
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Frame
from pipeline.settings.datasets import FrameSettings, ScanSettings

log = logging.getLogger(__name__)


def tidied(
    file: ScanFile, settings: ScanSettings, frames: Sequence[Frame] = (), reading: FrameSettings | None = None
) -> Scan:
    """`frames` are the scan's recorded frames, if any, and `reading` says how to read them."""
    scan, left_out = _room_in(file, settings)
    for what, count in left_out.items():
        log.warning("%s has %d points %s. They get no label.", file.path, count, what)

    surfels = Surfels.of(scan)
    cameras = None
    if frames and settings.up == "auto":
        cameras = fitting_cameras(surfels, scan.origin, frames, (reading or FrameSettings()).poses)
    found = orient(file, surfels, settings, cameras)
    if found.metres == 1 and found.up[2] == 1:
        return scan
    turn = turn_upright(surfels, found.up)
    return replace(scan, xyz=(scan.xyz @ (turn * found.metres)).astype(np.float32), axes=turn / found.metres)


def kept_vertices(file: ScanFile, settings: ScanSettings) -> Array:
    """For each of the file's vertices, whether `tidied` keeps it."""
    kept = _room_in(file, settings)[0].finite
    return np.ones(len(file.xyz), bool) if kept is None else kept


def _room_in(file: ScanFile, settings: ScanSettings) -> tuple[Scan, dict[str, int]]:
    """The room in the file's unit and axes, and how many vertices were left out for each reason."""
    if not file.finite.any():
        raise InputError(f"No point of {file.path} has finite coordinates. Export it again.")
    no_colour = np.zeros((len(file.xyz), 0), np.uint8)
    whole = Scan(file.xyz, no_colour if file.rgb is None else file.rgb, file.faces, **file.texture)
    left_out: dict[str, int] = {}

    def without(scan: Scan, unwanted: Array, what: str) -> Scan:
        if unwanted.any():
            left_out[what] = left_out.get(what, 0) + int(unwanted.sum())
        return scan.part(~unwanted)

    stray = "that lie scattered or far from all the rest"
    scan = without(whole, ~file.finite, "whose coordinates are not finite")
    scan = without(scan, find_strays(scan), stray)
    if backdrop := find_backdrop(scan, assumed_metres(file, settings)):
        scan = without(
            replace(scan, xyz=backdrop.xyz), backdrop.vertices, "on a ground plane or a dome around the room"
        )
        scan = without(scan, find_strays(scan), stray)

    texture = {name: getattr(scan, name) for name in file.texture}
    room = ScanFile(file.path, scan.xyz, None if file.rgb is None else scan.rgb, scan.faces, texture)
    return replace(room.as_stored(), finite=scan.finite), left_out
