"""Clouds as text, with a point to a line. A header decides the columns; without one, convention does."""

import re
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.colours import eight_bit, named_colours
from pipeline.datasets.scans.xyz.columns import (
    ROW_NUMBER_NAMES,
    Name,
    Triple,
    conventional_colour,
    counts_rows,
    named_colour,
    named_positions,
)
from pipeline.datasets.scans.xyz.layout import Layout, first_numbers, head_of, read_layout
from pipeline.datasets.scans.xyz.rows import read_columns
from pipeline.errors import reading

REMEDY = "Give it a first line that names each column, such as x,y,z,red,green,blue, and then a point on each line."


def read_xyz(path: Path) -> ScanFile:
    with reading(path, REMEDY):
        layout = read_layout(path)
        names = [Name.of(cell) for cell in layout.header or []]
        position = named_positions([name.plain for name in names])
        return _by_name(path, layout, names, position) if position else _by_convention(path, layout, names)


def xyz_properties(path: Path) -> list[str]:
    with reading(path, REMEDY):
        return list(map(_property_name, read_layout(path).header or []))


def holds_points(path: Path) -> bool:
    """Tells a cloud from a note or a list with the same suffix."""
    with reading(path, REMEDY):
        return first_numbers(head_of(path)) is not None


def _by_name(path: Path, layout: Layout, names: list[Name], position: Triple) -> ScanFile:
    units = {names[column].metres for column in position} - {None}
    if len(units) > 1:
        raise ValueError("its header gives x, y and z different units")
    colour = named_colour([name.plain for name in names])
    columns = read_columns(path, layout, {*position, *(colour or ())})
    xyz = np.stack([columns.pop(column) for column in position], 1)
    rgb = eight_bit(np.stack([columns.pop(column) for column in colour], 1)) if colour else None
    properties = {_property_name(cell): columns[at] for at, cell in enumerate(layout.header or []) if at in columns}
    rgb = named_colours(properties) if rgb is None else rgb
    return ScanFile(path, xyz, rgb, properties=properties, metres=next(iter(units), None))


def _by_convention(path: Path, layout: Layout, names: list[Name]) -> ScanFile:
    """x, y and z come first, after the points' names or numbers if there are any."""
    first = int(names[0].plain in ROW_NUMBER_NAMES) if names else 0
    numeric = [column for column, is_numeric in enumerate(layout.is_numeric) if is_numeric and column >= first]
    if len(numeric) < 3 or numeric[2] != numeric[0] + 2:
        raise ValueError("it has no three columns of numbers in a row")
    found = read_columns(path, layout, numeric)
    columns = [found.pop(column) for column in numeric]
    if len(columns) > 3 and counts_rows(columns[0]):
        del columns[0]
    extra = columns[3:]
    suffix_tells = path.suffix.lower() == ".xyzrgb" and len(extra) == 3
    colour = (0, 1, 2) if suffix_tells else conventional_colour(extra, layout.is_pts)
    rgb = eight_bit(np.stack([extra[column] for column in colour], 1)) if colour else None
    return ScanFile(path, np.stack(columns[:3], 1), rgb)


def _property_name(cell: str) -> str:
    return re.sub(r"\W+", "_", cell.lower()).strip("_")
