"""How a text cloud is written: its separator, its header, and the line on which its points begin."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.datasets.scans.xyz.columns import KNOWN_WORD, METRES, Name, are_only_numbered, named_positions
from pipeline.errors import reading, some

HEAD_CHARACTERS = 1 << 16  # titles, the header and the first points must lie within these
SEPARATORS = (";", ",", "\t", None)  # None is any run of spaces and tabs
NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]))")  # but #DIV/0! is a spreadsheet's failed value
MISSING = ("", "NA")  # how pandas and R write NaN
FEWEST_COLUMNS = 3


@dataclass(frozen=True)
class Layout:
    first_line: int  # of the points, from 0
    separator: str | None
    decimal_comma: bool
    header: list[str] | None  # a cell for each column
    is_numeric: list[bool]  # for each column, by the first points
    is_pts: bool  # each station begins with its number of points


def cells_of(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def head_of(path: Path) -> list[str]:
    with reading(path, "It must be text, saved as UTF-8."), path.open(encoding="utf-8-sig") as file:
        text = file.read(HEAD_CHARACTERS)
    return text.split("\n")[: -1 if len(text) == HEAD_CHARACTERS else None]


def first_numbers(lines: list[str]) -> tuple[int, str | None] | None:
    """The first line that is a row of numbers rather than a title, and its separator."""
    for number, line in enumerate(lines):
        for separator in () if COMMENT.match(line) else SEPARATORS:
            cells = list(filter(None, cells_of(line, separator)))
            numbers = sum(map(_is_number, cells))
            is_prose = separator is None and 2 * numbers <= len(cells) and not _is_number(cells[0] if cells else "")
            if numbers >= FEWEST_COLUMNS and not is_prose:
                return number, separator
    return None


def read_layout(path: Path) -> Layout:
    """Raises ValueError where the file is unclear."""
    lines = head_of(path)
    found = first_numbers(lines)
    if found is None:
        raise ValueError("no line of three numbers is near its start")
    start, separator = found
    if _is_numbered_header(lines[start:], separator):
        start += 1
    rows = [cells_of(line, separator) for line in lines[start:] if not COMMENT.match(line)]
    rows = [row for row in rows if any(row) and len(row) > 1]
    if not rows:
        raise ValueError("it has no points")
    is_pts = path.suffix.lower() == ".pts" or any(line.strip().isdigit() for line in lines[:start])
    header, start = _find_header(lines[:start], separator, rows)
    if header is None and separator == "\t" and any(" " in cell for cell in rows[0]):
        separator = None  # tabs and spaces are mixed
        rows = [" ".join(row).split() for row in rows]
    width = len(header or _trimmed(rows[0]))
    is_numeric = [_is_numeric([row[column] for row in rows if column < len(row)]) for column in range(width)]
    return Layout(start, separator, _has_decimal_commas(rows, separator), header, is_numeric, is_pts)


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _is_numeric(column: list[str]) -> bool:
    """A few bad cells do not turn a column into text. They are reported with their line."""
    given = [cell for cell in column if cell not in MISSING]
    return 2 * sum(map(_is_number, given)) >= len(given)


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing separators leave."""
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _is_numbered_header(lines: list[str], separator: str | None) -> bool:
    """pandas calls nameless columns 0, 1, 2 and so on, which could also be a point."""
    cells = _trimmed(cells_of(lines[0], separator))
    counted = cells[cells[0] == "" :]
    if counted != list(map(str, range(len(counted)))):
        return False
    has_fractions = any(re.search(r"\d[.,]\d", cell) for line in lines[1:] for cell in cells_of(line, separator))
    if len(cells) == FEWEST_COLUMNS and (separator is None or not has_fractions):
        raise ValueError("its first line, 0 1 2, could be a point or the columns' numbers")
    return True


def _find_header(above: list[str], separator: str | None, rows: list[list[str]]) -> tuple[list[str] | None, int]:
    """The header among the lines above the first row of numbers, if any, and the line after it."""
    width = len(_trimmed(rows[0]))
    candidates = [
        (number, _header_cells(line, separator)) for number, line in enumerate(above) if re.search(r"\w", line)
    ]
    for number, cells in reversed(candidates):
        names = [Name.of(cell).plain for cell in cells]
        if len(cells) >= FEWEST_COLUMNS and (named_positions(names) or are_only_numbered(names)):
            if separator is not None and len(cells) > len(rows[0]) and len(cells_of(above[number], separator)) == 1:
                continue  # a title that speaks of x, y and z
            return _with_units(_fitted(cells, rows), above, number, separator)
    if candidates and _looks_like_a_row(above[candidates[-1][0]], separator, width):
        number, cells = candidates[-1]
        raise ValueError(f"line {number + 1} ({some(cells, 8)}) is no point, and does not name x, y and z")
    return None, len(above)


def _header_cells(line: str, separator: str | None) -> list[str]:
    """A header may be a comment, and then often has another separator than the points."""
    line = re.sub(r"(?i)^\s*(//|[#%]+)\s*((fields|columns|format):?\s+)?", "", line)
    for each in filter(None, (separator, *SEPARATORS)):
        if len(cells := _trimmed(cells_of(line, each))) >= FEWEST_COLUMNS:
            return cells
    return cells_of(re.sub(r"\s+(?=[\[(])", "", line), None)  # "x (m)" is one cell


def _fitted(header: list[str], rows: list[list[str]]) -> list[str]:
    """A cell for each column. R leaves the one above its row names out."""
    width = len(_trimmed(rows[0]))
    if width == len(header) + 1 and _begin_with_row_names(rows):
        return ["", *header]
    if not width <= len(header) <= len(rows[0]):
        raise ValueError(f"its header names {len(header)} columns, and its first point has {width}")
    return header


def _begin_with_row_names(rows: list[list[str]]) -> bool:
    names = [row[0] for row in rows]
    is_even = len({len(_trimmed(row)) for row in rows}) == 1
    return (
        is_even and len(set(names)) == len(names) > 1 and all(name.isdigit() or not _is_number(name) for name in names)
    )


def _with_units(header: list[str], above: list[str], number: int, separator: str | None) -> tuple[list[str], int]:
    """Loggers put the units on a line below the names. Any other line there is a point, however bad."""
    below = _trimmed(cells_of(above[number + 1], separator)) if number + 1 < len(above) else []
    units = [cell.strip("[]()").lower() for cell in below]
    if sum(unit in METRES for unit in units) < FEWEST_COLUMNS:
        return header, number + 1
    units += [""] * len(header)
    return [f"{name} ({unit})" if unit else name for name, unit in zip(header, units, strict=False)], number + 2


def _looks_like_a_row(line: str, separator: str | None, width: int) -> bool:
    """Whether a line is a header or a damaged point. Prose has as many words as the table has columns by chance."""
    cells = _header_cells(line, separator)
    if len(cells) != width:
        return False
    if separator is not None and len(cells_of(line, separator)) >= width:
        return True
    has_numbers = 2 * sum(map(_is_number, cells)) > len(cells) and not COMMENT.match(line)
    return has_numbers or any(KNOWN_WORD.fullmatch(Name.of(cell).plain) for cell in cells)


def _has_decimal_commas(rows: list[list[str]], separator: str | None) -> bool:
    numbers = [cell for row in rows for cell in row if _is_number(cell)]
    with_commas = [cell for cell in numbers if "," in cell]
    could_be_thousands = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in with_commas)
    if with_commas and (any("." in cell for cell in numbers) or (separator == "," and could_be_thousands)):
        raise ValueError(f"the comma in {with_commas[0]} may mark thousands or decimals")
    return bool(with_commas)
