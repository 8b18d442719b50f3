"""The clouds of robotics and surveying: PCD, LAS and E57, each through its own library."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.scans.base import ScanFile, eight_bit, named_colours, require_within_limit
from pipeline.errors import InputError, reading
from pipeline.records import Array


def read_pcd(path: Path) -> ScanFile:
    from pypcd4 import PointCloud

    with reading(path), path.open("rb") as file:
        stated = re.search(rb"(?m)^POINTS +(\d+)", file.read(4096))
        if not stated:
            raise ValueError("it has no PCD header")
        require_within_limit(int(stated[1]), path)
        data = np.atleast_1d(PointCloud.from_path(path).pc_data)
        if len(data) < int(stated[1]):
            raise ValueError("it ends early")
        fields = {name.lower(): data[name] for name in data.dtype.names or ()}
        rgb, packed = named_colours(fields), fields.get("rgb", fields.get("rgba"))
        if packed is not None:  # blue, green, red and alpha bytes, whatever type the header gives them
            rgb = np.ascontiguousarray(packed).view(np.uint8).reshape(-1, 4)[:, [2, 1, 0]]
        return ScanFile(path, np.stack([fields[axis] for axis in "xyz"], 1), rgb)


def read_las(path: Path) -> ScanFile:
    with reading(path), _extra("laspy", path).open(path) as reader:
        require_within_limit(reader.header.point_count, path)
        cloud = reader.read()
        if len(cloud.points) < reader.header.point_count:
            raise ValueError("it ends early")
        return ScanFile(
            path, cloud.xyz, named_colours({name: cloud[name] for name in cloud.point_format.dimension_names})
        )


def read_e57(path: Path) -> ScanFile:
    """Each station's valid points in turn, placed by its pose."""
    with reading(path), _extra("pye57", path).E57(str(path)) as file:
        require_within_limit(sum(file.get_header(index).point_count for index in range(file.scan_count)), path)
        stations = [file.read_scan(index, colors=True, ignore_missing_fields=True) for index in range(file.scan_count)]

        def joined(*names: str) -> Array:
            return np.concatenate([np.stack([station[name] for name in names], 1) for station in stations])

        if not stations:
            raise ValueError("it holds no scan")
        coloured = all("colorRed" in station for station in stations)
        rgb = eight_bit(joined("colorRed", "colorGreen", "colorBlue")) if coloured else None
        return ScanFile(path, joined("cartesianX", "cartesianY", "cartesianZ"), rgb)


def _extra(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'Reading {path} needs the `survey` extra. In scenelift\'s folder, run: pip install ".[survey]"'
        ) from None
