"""The Point Cloud Library's PCD files: text, binary or compressed."""

import re
import struct
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import ScanFile, require_within_limit
from pipeline.datasets.scans.colours import named_colours
from pipeline.errors import reading
from pipeline.records import Array

HEADER_BYTES = 1 << 16
BEST_COMPRESSION = 100  # LZF cannot shrink data by more than this factor


def read_pcd(path: Path) -> ScanFile:
    header, body_start = _read_header(path)
    with reading(path):
        require_within_limit(int(header["points"][0]), path)
        fields = _read_fields(path, header, body_start)
        xyz = np.stack([fields[axis] for axis in "xyz"], 1)
        return ScanFile(path, xyz, named_colours(fields), properties=fields)


def pcd_properties(path: Path) -> list[str]:
    return _read_header(path)[0]["fields"]


def _read_header(path: Path) -> tuple[dict[str, list[str]], int]:
    """The words after each keyword, in lower case, and the byte at which the points begin."""
    with reading(path), path.open("rb") as file:
        found = re.match(rb"(?ms).*?^DATA[ \t][^\n]*\n", file.read(HEADER_BYTES))
        lines = found[0].decode(errors="replace").lower().splitlines() if found else []
        header = {words[0]: words[1:] for words in map(str.split, lines) if words}
        if not found or not {"fields", "size", "type", "points"} <= set(header):
            raise ValueError("it has no PCD header")
        if not set("xyz") <= set(header["fields"]):
            raise ValueError("it has no fields x, y and z")
        return header, found.end()


def _read_fields(path: Path, header: dict[str, list[str]], body_start: int) -> dict[str, Array]:
    from pypcd4 import PointCloud  # slow to import, and listing a dataset does not need it

    _require_room_for_points(path, header, body_start)
    points = int(header["points"][0])
    with path.open("rb") as file:
        if header["data"] == ["ascii"]:  # the library wants single spaces, and reads on past the stated count
            file.seek(body_start)
            rows = np.loadtxt(file, _text_row(header), max_rows=points, ndmin=1)
        else:
            rows = PointCloud.from_fileobj(file).pc_data
    if len(rows) < points:
        raise ValueError("it ends early")
    return {name.lower(): rows[name] for name in rows.dtype.names or ()}


def _counts(header: dict[str, list[str]]) -> list[int]:
    """How many values each field has."""
    return list(map(int, header.get("count", ["1"] * len(header["fields"]))))


def _text_row(header: dict[str, list[str]]) -> np.dtype:
    fields = zip(header["fields"], header["type"], header["size"], _counts(header), strict=True)
    return np.dtype(
        [
            (name if count == 1 and name != "_" else f"{name}{place}_{index}", kind + size)  # "_" is padding
            for place, (name, kind, size, count) in enumerate(fields)
            for index in range(count)
        ]
    )


def _require_room_for_points(path: Path, header: dict[str, list[str]], body_start: int) -> None:
    """Memory is reserved by the sizes that the file declares, so they are first held against its real size."""
    points = int(header["points"][0])
    body_bytes = path.stat().st_size - body_start
    if header["data"] == ["ascii"]:
        needed = points * sum(_counts(header))
    else:
        needed = points * sum(int(size) * count for size, count in zip(header["size"], _counts(header), strict=True))
    if header["data"] == ["binary_compressed"] and points:
        with path.open("rb") as file:
            file.seek(body_start)
            packed, unpacked = struct.unpack("<2I", file.read(8))
        needed = max(packed, max(needed, unpacked) // BEST_COMPRESSION)
    if points < 1:
        raise ValueError("it has no points")
    if needed > body_bytes:
        raise ValueError("it ends early")
