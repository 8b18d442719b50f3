"""E57 clouds, which are in metres and z-up. The points are each station's valid ones in turn, placed by its pose.

pye57's own `read_scan` takes a pose's numbers in their stored order and cannot hold colours of over 8 bits,
so this module reads through the libE57Format bindings beneath it.
"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.scans.base import ScanFile, require_within_limit
from pipeline.datasets.scans.colours import eight_bit
from pipeline.datasets.scans.parts import Part, joined
from pipeline.datasets.scans.survey import survey_library
from pipeline.errors import reading
from pipeline.records import Array

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
COLOURS = ("colorRed", "colorGreen", "colorBlue")


def read_e57(path: Path) -> ScanFile:
    libe57 = survey_library("pye57.libe57", path)
    with reading(path), closing(libe57.ImageFile(str(path), "r")) as file:
        listed = file.root()["data3D"]
        stations = [listed[index] for index in range(len(listed))]
        require_within_limit(sum(station["points"].childCount() for station in stations), path)
        parts = [_read_station(libe57, file, station) for station in stations if station["points"].childCount()]
    return replace(joined(path, parts), up="z", metres=1.0)


def _read_station(libe57: Any, file: Any, station: Any) -> Part:
    prototype = libe57.StructureNode(station["points"].prototype())
    is_cartesian = all(map(prototype.isDefined, CARTESIAN))
    axes = CARTESIAN if is_cartesian else SPHERICAL
    state = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    optional = filter(prototype.isDefined, [state, *COLOURS, "isColorInvalid"])
    fields = _read_fields(libe57, file, station["points"], [*axes, *optional])
    if state in fields:
        valid = fields[state] == 0
        fields = {name: values[valid] for name, values in fields.items()}
    coordinates = [fields[axis] for axis in axes]
    xyz = np.stack(coordinates, 1) if is_cartesian else _from_spherical(*coordinates)
    return Part(_placed(xyz, station), _colours(fields, station))


def _read_fields(libe57: Any, file: Any, points: Any, names: list[str]) -> dict[str, Array]:
    count = points.childCount()
    fields = {name: np.empty(count, np.float64 if name in CARTESIAN + SPHERICAL else np.float32) for name in names}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file, name, values, count, True, True))  # converted, and scaled
    with closing(points.reader(buffers)) as reader:
        if reader.read() < count:
            raise ValueError("it ends early")
    return fields


def _from_spherical(distance: Array, azimuth: Array, elevation: Array) -> Array:
    level = distance * np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)], 1)


def _placed(xyz: Array, station: Any) -> Array:
    from scipy.spatial.transform import Rotation  # slow to import, and listing a dataset does not need it

    quaternion = [_number(station, f"pose/rotation/{name}") for name in "xyzw"]
    translation = [_number(station, f"pose/translation/{name}") for name in "xyz"]
    rotation = Rotation.from_quat(quaternion).as_matrix() if any(quaternion) else np.eye(3)
    return xyz @ rotation.T + translation


def _colours(fields: dict[str, Array], station: Any) -> Array | None:
    if not all(name in fields for name in COLOURS):
        return None
    rgb = np.stack([fields[name] for name in COLOURS], 1)
    if "isColorInvalid" in fields:
        rgb[fields["isColorInvalid"] != 0] = np.nan
    lowest = np.array([_number(station, f"colorLimits/{name}Minimum") for name in COLOURS])
    span = np.array([_number(station, f"colorLimits/{name}Maximum") for name in COLOURS]) - lowest
    if span.min() <= 0:
        return eight_bit(rgb)
    return eight_bit((rgb - lowest) * (span.max() / span), float(span.max()))


def _number(node: Any, address: str) -> float:
    """The number at an address such as pose/translation/x, or 0 where the file leaves it out."""
    for name in address.split("/"):
        if not node.isDefined(name):
            return 0.0
        node = node[name]
    return float(node.scaledValue() if hasattr(node, "scaledValue") else node.value())
