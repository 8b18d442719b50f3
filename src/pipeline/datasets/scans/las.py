"""LAS and LAZ clouds. They are z-up, and may state their units in GeoTIFF keys or as well-known text (WKT)."""

import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.scans.base import ScanFile, require_within_limit
from pipeline.datasets.scans.colours import named_colours, varies
from pipeline.datasets.scans.survey import survey_library
from pipeline.errors import InputError, reading
from pipeline.records import Array

log = logging.getLogger(__name__)

FOOT = 0.3048
SURVEY_FOOT = 1200 / 3937
EPSG_UNITS = {9001: 1.0, 9002: FOOT, 9003: SURVEY_FOOT, 1025: 0.001, 1033: 0.01}  # metres, by the unit's code
EPSG_NAME_ENDINGS = {"(ft)": FOOT, "(ftUS)": SURVEY_FOOT}  # how a coordinate system's name tells its unit
MODEL_TYPE_KEY = 1024
LINEAR_UNIT_KEY = 3076
LINEAR_UNIT_SIZE_KEY = 3077
VERTICAL_UNIT_KEY = 4099
GEOGRAPHIC_MODEL = 2
WKT_UNIT = re.compile(r'\b(?:LENGTH)?UNIT\s*\[\s*"[^"]*"\s*,\s*([\d.eE+-]+)')
WKT_VERTICAL = re.compile(r"\bVERT(?:_?CS|CRS)\s*\[")
WKT_GEOGRAPHIC = re.compile(r'\s*(?:COMP\w+\s*\[\s*"[^"]*"\s*,\s*)?GEOG')
WIDEST_IN_DEGREES = 0.05  # about 5 km; a wider cloud is not in degrees, whatever its header says

CHUNK_POINTS = 1_000_000  # read at once, so that a false count in the header reserves no memory
SAMPLED_PLACES = 8  # where listing looks for classes
SAMPLED_POINTS = 2000


@dataclass(frozen=True)
class Units:
    horizontal: float | None = None  # metres in one unit
    vertical: float | None = None
    geographic: bool = False  # x and y are longitude and latitude


def read_las(path: Path) -> ScanFile:
    with reading(path), survey_library("laspy", path).open(path) as reader:
        header = reader.header
        require_within_limit(header.point_count, path)
        fields = _read_fields(reader)
        xyz = np.stack([fields.pop(axis) for axis in "xyz"], 1)
        units = _stated_units(header)
    if not varies(fields["classification"]):  # every LAS has this field, classified or not
        del fields["classification"]
    return ScanFile(path, xyz, named_colours(fields), properties=fields, up="z", metres=_one_unit(xyz, units, path))


def las_properties(path: Path) -> list[str]:
    """The extra fields, and `classification` if it varies among a few thousand points from all over the file."""
    with reading(path), survey_library("laspy", path).open(path) as reader:
        names = [name.lower() for name in reader.header.point_format.extra_dimension_names]
        classes = set()
        for first in range(0, reader.header.point_count, reader.header.point_count // SAMPLED_PLACES + 1):
            reader.seek(first)
            classes |= set(np.unique(reader.read_points(SAMPLED_POINTS).classification))
        return [*names, "classification"] if len(classes) > 1 else names


def _read_fields(reader: Any) -> dict[str, Array]:
    layout = reader.header.point_format
    colours = [name for name in ("red", "green", "blue") if name in layout.standard_dimension_names]
    names = ["x", "y", "z", "classification", *colours, *layout.extra_dimension_names]
    chunks = [[np.array(chunk[name]) for name in names] for chunk in reader.chunk_iterator(CHUNK_POINTS)]
    if not chunks or sum(len(chunk[0]) for chunk in chunks) < reader.header.point_count:
        raise ValueError("it ends early" if reader.header.point_count else "it has no points")
    columns = map(np.concatenate, zip(*chunks, strict=True))
    return {name.lower(): column for name, column in zip(names, columns, strict=True) if column.ndim == 1}


def _one_unit(xyz: Array, units: Units, path: Path) -> float | None:
    """The metres in a unit of `xyz`, whose heights are first converted in place if they have a unit of their own."""
    if units.geographic:
        if np.ptp(xyz[:, :2], axis=0).max() < WIDEST_IN_DEGREES:
            raise InputError(f"{path} holds longitudes and latitudes. Export it in a projected or a local system.")
        return None
    if units.horizontal and units.vertical and not math.isclose(units.horizontal, units.vertical, rel_tol=1e-4):
        message = "%s has heights in units of %.4g m. They are converted to the unit of its x and y, which is %.4g m."
        log.warning(message, path, units.vertical, units.horizontal)
        xyz[:, 2] *= units.vertical / units.horizontal
    return units.horizontal or units.vertical


def _stated_units(header: Any) -> Units:
    records = {type(record).__name__: record for record in [*header.vlrs, *(header.evlrs or [])]}
    text = records.get("WktCoordinateSystemVlr")
    if text and (units := _wkt_units(text.string)) != Units():
        return units
    return _geotiff_units(records) if "GeoKeyDirectoryVlr" in records else Units()


def _wkt_units(text: str) -> Units:
    """In each system, the unit of the axes comes last, after those of the ellipsoid and the projection."""
    horizontal, *vertical = WKT_VERTICAL.split(text, maxsplit=1)
    sizes = [WKT_UNIT.findall(system) for system in (horizontal, "".join(vertical))]
    metres = [float(found[-1]) if found else None for found in sizes]
    return Units(metres[0], metres[1], bool(WKT_GEOGRAPHIC.match(text)))


def _geotiff_units(records: dict[str, Any]) -> Units:
    keys = {key.id: key.value_offset for key in records["GeoKeyDirectoryVlr"].geo_keys}
    horizontal = EPSG_UNITS.get(keys.get(LINEAR_UNIT_KEY, 0))
    if horizontal is None and LINEAR_UNIT_SIZE_KEY in keys and "GeoDoubleParamsVlr" in records:
        horizontal = records["GeoDoubleParamsVlr"].doubles[keys[LINEAR_UNIT_SIZE_KEY]].value
    if horizontal is None and "GeoAsciiParamsVlr" in records:
        name = re.split(r" \+ |\|", "|".join(records["GeoAsciiParamsVlr"].strings))[0]
        horizontal = next((metres for ending, metres in EPSG_NAME_ENDINGS.items() if name.endswith(ending)), None)
    vertical = EPSG_UNITS.get(keys.get(VERTICAL_UNIT_KEY, 0))
    return Units(horizontal, vertical, keys.get(MODEL_TYPE_KEY) == GEOGRAPHIC_MODEL)
