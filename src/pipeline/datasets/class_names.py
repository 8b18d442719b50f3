"""The names that `--labels` gives: as a list, as one string, or in a file."""

import csv
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipeline.datasets.formats.text import fold, read_list, read_text
from pipeline.errors import InputError, reading, some

MAX_LABELS = 2000
SEPARATORS = "\t;,"
TABLE_SUFFIXES = (".csv", ".tsv")
STRUCTURED_SUFFIXES = (".json", ".yaml", ".yml", ".xml")  # as lines, these would give nonsense for names
# The headers of a column of names, best first, without spaces or underscores.
NAME_HEADERS = ["name", "names", "classname", "labelname", "categoryname"]
NAME_HEADERS += ["class", "classes", "label", "labels", "category", "categories"]
NOT_A_NAME = re.compile(r"[-+\d\s.,%()\[\]]*|#[0-9a-f]{3,8}|true|false", re.IGNORECASE)  # ids, colours and flags
FILE_NAME = re.compile(r"(?i)([^,;\n]*\.[a-z]{2,5}|[^\n]*\.(txt|csv|tsv)|(\.{0,2}|~)/[^\n]*|[^,;\n]*\\[^,;\n]*)")

Rows = list[list[str]]


def class_names(labels: str | os.PathLike[str] | Sequence[str]) -> list[str]:
    if isinstance(labels, os.PathLike) or (isinstance(labels, str) and _is_path(labels)):
        given = _names_in_file(Path(labels).expanduser())
    elif isinstance(labels, str):
        given = re.split(r"[,;\n]", labels)
    else:
        given = list(labels)
    names = [name for each in given if (name := " ".join(each.split()))]
    if not 0 < len(names) <= MAX_LABELS:
        raise InputError(f'--labels names {len(names)} classes. Give 1 to {MAX_LABELS:,}, such as "wall,floor,chair".')
    if repeated := [name for name, count in Counter(map(fold, names)).items() if count > 1]:
        raise InputError(f"--labels names {some(repeated)} more than once. Remove the repeats.")
    return names


def _is_path(text: str) -> bool:
    """A slash alone does not make one, since "tv/monitor" is a class."""
    folder = text.rpartition("/")[0]
    return bool(FILE_NAME.fullmatch(text)) or os.path.isfile(text) or os.path.isdir(folder)  # noqa: PTH112, PTH113


def _names_in_file(path: Path) -> list[str]:
    if not path.exists():
        raise InputError(f'--labels names the file {path}, which does not exist. Correct it, or give "wall,chair".')
    if path.suffix.lower() in STRUCTURED_SUFFIXES:
        raise InputError(f"--labels cannot read {path}. Give a CSV, or a text file with one name to a line.")
    lines = [line for line in read_text(path).splitlines() if line.strip(f' "{SEPARATORS}') and line.strip()[0] != "#"]
    with reading(path, "Give one name to a line, or call the column that holds them `name`."):
        rows = _rows(lines)
        if len(rows) == 1 and "name" in map(fold, rows[0]):
            raise ValueError("it has a header but no rows")
        if len(rows) <= 1:
            return [cell for row in rows for cell in row]
        is_table = path.suffix.lower() in TABLE_SUFFIXES or (len(rows[-1]) > 1 and _has_ids_or_header(rows))
        return _column_of_names(rows) if is_table else read_list(path)


def _rows(lines: list[str]) -> Rows:
    """By the separator that is on the most lines, without the empty cells at a row's end."""
    separator = max(SEPARATORS, key=lambda each: sum(each in line.strip().rstrip(SEPARATORS) for line in lines))
    trimmed = (line.rstrip(f" {SEPARATORS}") + "\n" for line in lines)
    return [[cell.strip() for cell in row] for row in csv.reader(trimmed, delimiter=separator, skipinitialspace=True)]


def _has_ids_or_header(rows: Rows) -> bool:
    """Otherwise a text file has one name to a line, which may hold a comma."""
    has_ids = all(any(map(NOT_A_NAME.fullmatch, row)) for row in rows[1:])
    return has_ids or (len(rows[0]) > 1 and bool(_named_columns(rows[0])))


def _named_columns(header: list[str]) -> list[int]:
    cells = [re.sub(r"[\s_-]", "", cell.lower()) for cell in header]
    return [cells.index(name) for name in NAME_HEADERS if name in cells]


def _column_of_names(rows: Rows) -> list[str]:
    """The column that a header calls the names, or else the only one that holds words."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    rows = rows[next(number for number, row in enumerate(rows) if len(row) >= width) :]  # without titles
    columns = [[row[at] if at < len(row) else "" for row in rows] for at in range(max(map(len, rows)))]
    worded = [at for at, column in enumerate(columns) if not all(map(NOT_A_NAME.fullmatch, column[1:]))]
    if named := [at for at in _named_columns(rows[0]) if at in worded]:
        return columns[named[0]][1:]
    if len(worded) != 1:
        raise ValueError(f"{len(worded)} of its columns could hold the names")
    others = [column for at, column in enumerate(columns) if at != worded[0]]
    # Above numbers, a header has a word, or the gap that pandas leaves over its index.
    has_header = any(not NOT_A_NAME.fullmatch(column[0]) or (not column[0] and all(column[1:])) for column in others)
    return columns[worded[0]][has_header or columns[worded[0]][0] == "0" :]
