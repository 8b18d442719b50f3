"""A user's scan as the models expect it: finite, in metres and upright, with the way back to the file's frame."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.datasets.scans.base import ScanFile
from pipeline.errors import InputError, option
from pipeline.geometry.poses import is_rigid, to_opencv
from pipeline.geometry.surfels import Surfels
from pipeline.geometry.upright import find_up, turn_upright
from pipeline.records.scans import Scan
from pipeline.records.views import Frame
from pipeline.settings.datasets import FrameSettings, ScanSettings

log = logging.getLogger(__name__)

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
TALLEST, LONGEST = 15.0, 400.0  # metres: past these, a scan is not taken to be indoors
LOWEST_ROOM = 1.0


def tidied(
    file: ScanFile, settings: ScanSettings, frames: Sequence[Frame] = (), reading: FrameSettings | None = None
) -> Scan:
    """`frames` are the scan's recorded frames, if any, and `reading` says how to read them."""
    convention = (reading or FrameSettings()).poses
    poses = np.array([to_opencv(frame.pose, convention) for frame in frames if is_rigid(frame.pose)])
    camera_up = -poses[:, :3, 1].mean(0) if len(poses) else None
    scan = _finite_part(file)
    surfels = Surfels.of(scan)
    metres = _metres_in_a_unit(file, surfels, settings)
    surfels = surfels.scaled(metres)
    if settings.up == "auto":
        up = find_up(surfels, camera_up)
        if up[2] != 1:
            message = "%s is not z-up. It is read with (%.2f, %.2f, %.2f) as up; if that is wrong, set %s."
            log.warning(message, file.path, *up.round(2) + 0, option("scan.up"))
    else:
        up = np.eye(3)["xyz".index(settings.up[-1])] * (-1 if settings.up[0] == "-" else 1)
    if metres == 1 and up[2] == 1:
        return scan
    turn = turn_upright(surfels, up)
    return replace(scan, xyz=(scan.xyz @ (turn * metres)).astype(np.float32), axes=turn / metres)


def metres_in(unit: str | float) -> float:
    return METRES[unit] if isinstance(unit, str) else unit


def _finite_part(file: ScanFile) -> Scan:
    finite = file.finite
    if finite.all():
        return file.as_stored()
    if not finite.any():
        raise InputError(f"No point of {file.path} has finite coordinates. Export it again.")
    log.warning("%s has %d points whose coordinates are not finite. They get no label.", file.path, (~finite).sum())
    whole = finite[file.faces].all(1)
    texture = {name: values if name == "texels" else values[whole] for name, values in file.texture.items()}
    rgb, faces = None if file.rgb is None else file.rgb[finite], (np.cumsum(finite) - 1)[file.faces[whole]]
    return replace(ScanFile(file.path, file.xyz[finite], rgb, faces, texture).as_stored(), finite=finite)


def _metres_in_a_unit(file: ScanFile, surfels: Surfels, settings: ScanSettings) -> float:
    """A room in centimetres is as large as a table in millimetres, so for such sizes the user is asked."""
    if settings.units != "auto":
        return metres_in(settings.units)
    low, middle, long = surfels.extents()
    if low <= TALLEST and long <= LONGEST:
        return 1.0
    size = f"{file.path} spans {long:,.0f} by {middle:,.0f} by {low:,.0f} units"
    if LOWEST_ROOM <= low / 1000 <= TALLEST and long / 1000 <= LONGEST:
        log.warning("%s, so it is read as millimetres. If that is wrong, set %s.", size, option("scan.units"))
        return 0.001
    raise InputError(
        f"{size}, so it is either not in metres or not an indoor scan. "
        f"Set {option('scan.units')} to one of {', '.join(METRES)}, or to the metres in one unit."
    )
