"""The numbers in a text cloud, read a block at a time."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import line_blocks, require_within_limit
from pipeline.datasets.scans.xyz.layout import COMMENT, MISSING, Layout, cells_of
from pipeline.records import Array

BLOCK_LINES = 20_000
QUOTED_DECIMAL_COMMA = re.compile(r'"([-+]?\d*),(\d[\deE+-]*)"')


def read_columns(path: Path, layout: Layout, needed: Collection[int]) -> dict[int, Array]:
    """The `needed` columns by their numbers, and any others that hold only numbers."""
    _require_few_enough(path, layout)
    blocks: dict[int, list[Array]] = {
        column: [] for column, is_numeric in enumerate(layout.is_numeric) if is_numeric or column in needed
    }
    with path.open(encoding="utf-8-sig") as file:
        lines = islice(file, layout.first_line, None)
        first_line = layout.first_line
        while block := list(islice(lines, BLOCK_LINES)):
            if layout.decimal_comma:
                block = _with_decimal_points(block, layout.separator)
            found = _parse_regular(block, layout, blocks) or _parse_each_line(block, first_line, layout, needed)
            blocks = {column: blocks[column] for column in blocks if column in found}
            for column, parts in blocks.items():
                parts.append(found[column])
            first_line += len(block)
    return {column: np.concatenate(blocks.pop(column)) for column in list(blocks)}


def _require_few_enough(path: Path, layout: Layout) -> None:
    """Counts the lines that are not empty, which costs a small part of parsing them."""
    lines = -layout.first_line
    for block in line_blocks(path):
        characters = np.frombuffer(block + b"\n", np.uint8)
        is_break = (characters == ord("\n")) | (characters == ord("\r"))
        lines += int(np.count_nonzero(is_break[1:] & ~is_break[:-1]))
        require_within_limit(lines, path)


def _with_decimal_points(lines: list[str], separator: str | None) -> list[str]:
    if separator == ",":
        return [QUOTED_DECIMAL_COMMA.sub(r"\1.\2", line) for line in lines]
    return [line.replace(",", ".") for line in lines]


def _parse_regular(lines: list[str], layout: Layout, columns: Collection[int]) -> dict[int, Array] | None:
    """The fast path, for a block in which every line is a whole point. None for any other."""
    width = len(cells_of(lines[0], layout.separator))
    padding = range(len(layout.is_numeric), width)  # the empty cells after trailing separators
    row = [(str(column), float if column in columns else "U1") for column in range(width)]
    with suppress(ValueError):
        if width >= len(layout.is_numeric):
            rows = np.loadtxt(lines, row, comments=None, delimiter=layout.separator, quotechar='"', ndmin=1)
            if not any(np.char.strip(rows[str(column)]).any() for column in padding):
                return {column: rows[str(column)].copy() for column in columns}
    return None


def _parse_each_line(lines: list[str], first_line: int, layout: Layout, needed: Collection[int]) -> dict[int, Array]:
    """Skips comments, counts and empty rows, reads an empty cell as NaN, and names the line of anything else."""
    width = len(layout.is_numeric)
    values: dict[int, list[float]] = {column: [] for column in range(width)}
    for number, line in enumerate(lines, first_line + 1):
        cells = cells_of(re.split(r"\s(?:#|//)\s", line)[0].rstrip("\n"), layout.separator)
        if not any(cells) or COMMENT.match(line) or (layout.is_pts and line.strip().isdigit()):
            continue
        if len(cells) < width or any(cells[width:]):
            raise ValueError(f"line {number} has {len(cells)} values, not {width}")
        for column in list(values):
            try:
                values[column].append(np.nan if cells[column] in MISSING else float(cells[column]))
            except ValueError:
                if column in needed:
                    raise ValueError(f"line {number} has {cells[column]!r} in place of a number") from None
                del values[column]
    return {column: np.array(numbers) for column, numbers in values.items()}
