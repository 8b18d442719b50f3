"""A scan's unit and up: as the user sets them, or as its format promises unless the scan clearly shows otherwise."""

import logging
from dataclasses import dataclass

import numpy as np

from pipeline.datasets.scans.base import ScanFile
from pipeline.errors import InputError, option
from pipeline.geometry.layout import Layout
from pipeline.geometry.scale import TALLEST, is_furnished_room, size_fault
from pipeline.geometry.surfels import Surfels
from pipeline.geometry.upright import Verdict, find_up
from pipeline.geometry.viewing import Cameras
from pipeline.records import Array
from pipeline.settings.datasets import ScanSettings

log = logging.getLogger(__name__)

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
UNIT_NAMES = {"m": "metres", "cm": "centimetres", "mm": "millimetres", "ft": "feet", "in": "inches"}
FEWEST_POINTS = 200  # in a cloud that has a shape to judge
SMALLEST_ROOM = 1.0  # metres each way, if scanned in part
LOWEST_ROOM = 1.3  # metres


@dataclass(frozen=True)
class Orientation:
    up: Array  # a unit vector in the file's frame
    metres: float  # in one of the file's units


def metres_in(unit: str | float) -> float:
    return METRES[unit] if isinstance(unit, str) else unit


def assumed_metres(file: ScanFile, settings: ScanSettings) -> float:
    """The metres in one unit, before the scan itself is looked at."""
    return (file.metres or 1.0) if settings.units == "auto" else metres_in(settings.units)


def orient(file: ScanFile, surfels: Surfels, settings: ScanSettings, cameras: Cameras | None = None) -> Orientation:
    """`surfels` are in the file's unit. Any other unit than metres, and any turn against the format, is logged."""
    promised = file.up or "z"
    stored = axis_named(promised)
    if len(surfels.xyz) < FEWEST_POINTS:
        up = stored if settings.up == "auto" else axis_named(settings.up)
        return Orientation(up, assumed_metres(file, settings))

    def judge(scales: list[float]) -> Verdict:
        if settings.up != "auto":
            return Verdict(axis_named(settings.up))
        if cameras and cameras.are_checked:
            return find_up(surfels, stored, scales, cameras.points_for)
        alone = find_up(surfels, stored, scales)
        stays = (alone.up == stored).all()  # poses that may be wrong must not overturn that
        return alone if stays or not cameras else find_up(surfels, stored, scales, cameras.points_for)

    # Heights show the unit and the unit gives heights their meaning, so up is judged again once the unit is known.
    scales = _possible_scales(file, surfels) if settings.units == "auto" else [metres_in(settings.units)]
    verdict = judge(scales)
    metres = _metres_in_a_unit(file, surfels, verdict.up) if settings.units == "auto" else scales[0]
    if scales != [metres]:
        verdict = judge([metres])

    if verdict.rival is not None:
        raise InputError(
            f"It is not clear which way is up in {file.path}: {_named(verdict.up)} and {_named(verdict.rival)} fit "
            f"about equally well. Set {option('scan.up')} to the nearest of x, y, z, -x, -y and -z."
        )
    if settings.up == "auto" and (verdict.up != stored).any():
        message = "%s is not %s-up. It is read with %s as up; if that is wrong, set %s."
        log.warning(message, file.path, promised, _named(verdict.up), option("scan.up"))
    return Orientation(verdict.up, metres)


def _possible_scales(file: ScanFile, surfels: Surfels) -> list[float]:
    """The stated unit, and the common ones in which the scan has the height of a room or a house."""
    lowest = surfels.extents()[0]
    stated = file.metres or 1.0
    others = [each for each in METRES.values() if each != stated and LOWEST_ROOM < lowest * each < TALLEST]
    return others if others and lowest * stated > TALLEST else [stated, *others]


def _metres_in_a_unit(file: ScanFile, surfels: Surfels, up: Array) -> float:
    stated = file.metres or 1.0
    fault = size_fault(Layout(surfels.scaled(stated), up), is_stated=file.metres is not None)
    if fault is None:
        if stated != 1:
            log.warning("%s states a unit of %g m. If that is wrong, set %s.", file.path, stated, option("scan.units"))
        return stated

    layouts = {unit: Layout(surfels.scaled(metres), up) for unit, metres in METRES.items()}
    long, wide = sorted(layouts["m"].sides, reverse=True)
    size = f"{file.path} is {long:,.4g} by {wide:,.4g} units and {layouts['m'].span:,.4g} high"
    assumed = "metres" if stated == 1 else f"the unit that it states, {stated:g} m"
    fitting = [unit for unit, layout in layouts.items() if METRES[unit] != stated and is_furnished_room(layout)]
    in_mm = layouts["mm"]
    if not fitting and min(in_mm.span, *in_mm.sides) > SMALLEST_ROOM and size_fault(in_mm, is_stated=True) is None:
        fitting = ["mm"]  # in any other unit it would be taller than a house
    if len(fitting) != 1:
        raise InputError(
            f"{size}, and is not in {assumed}: {fault}. "
            f"Set {option('scan.units')} to one of {', '.join(METRES)}, or to the metres in one unit."
        )
    log.warning(
        "%s, so it is read as %s. If that is wrong, set %s.", size, UNIT_NAMES[fitting[0]], option("scan.units")
    )
    return METRES[fitting[0]]


def axis_named(name: str) -> Array:
    """The unit vector of a name such as "-y"."""
    return np.eye(3)["xyz".index(name[-1])] * (-1 if name.startswith("-") else 1) + 0


def _named(direction: Array) -> str:
    return "({:.2f}, {:.2f}, {:.2f})".format(*direction.round(2) + 0)
