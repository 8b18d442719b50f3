"""Lists, tables and matrices as editors and spreadsheets save them."""

import csv
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import InputError, reading
from pipeline.records import Array

Readable = Path | zipfile.Path
TITLE_LINES = 20  # a table's header must be among this many lines


def read_text(path: Readable) -> str:
    with reading(path, "It must exist, and be saved as UTF-8."):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Readable) -> Any:
    with reading(path):
        return json.loads(read_text(path))


def fold(name: str) -> str:
    """A name in the form that is compared: case and spacing do not count."""
    return " ".join(name.split()).casefold()


def read_list(path: Path, by_position: bool = False) -> list[str]:
    """One entry per line. Where an entry's line number is its meaning, a gap is ambiguous and so refused."""
    lines = [line.strip().rstrip(",;").strip().strip('"').strip() for line in read_text(path).splitlines()]
    entries = [line for line in lines if line and not line.startswith("#")]
    if by_position and lines[: len(entries)] != entries:
        gap = next(number for number, (a, b) in enumerate(zip(lines, entries, strict=False), 1) if a != b)
        raise InputError(f"Line {gap} of {path} holds no name, but labels count its lines. Remove it or name it.")
    return entries


def read_table(path: Path, columns: Sequence[str]) -> list[list[str]]:
    """The named columns of each row under the first line that has them all, whichever separator it uses."""
    lines = read_text(path).splitlines()
    for number, line in enumerate(lines[:TITLE_LINES]):
        for separator in "\t,;":
            header = list(map(fold, _cells(line, separator)))
            if set(columns) <= set(header):
                rows = (_cells(row, separator) for row in lines[number + 1 :])
                padded = (row + [""] * len(header) for row in rows if any(row))
                return [[row[header.index(column)] for column in columns] for row in padded]
    raise InputError(f"{path} has no header with the columns {', '.join(columns)}. Download it again.")


def read_matrix(path: Path, sizes: Sequence[int] = (4,)) -> Array:
    with reading(path, "It must hold one square matrix."):
        cells = re.split(r"[\s,;]+", re.sub(r"(?m)^\s*#.*", "", read_text(path)).strip(" \t\n,;"))
        values = np.array([np.nan if "#" in cell else float(cell) for cell in cells])  # Windows prints -1.#INF
        if len(values) not in [size * size for size in sizes]:
            raise ValueError(f"it has {len(values)} numbers, not {' or '.join(str(size * size) for size in sizes)}")
        return values.reshape(2 * [round(len(values) ** 0.5)])


def read_integers(path: Readable) -> Array:
    """(lines, columns) int64."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    with reading(path, "It must hold whole numbers, one line for each vertex."):
        text = read_text(path).strip()
        if any(separator in text for separator in " \t;"):
            text = re.sub(r"[ \t,;]+", ",", re.sub(r"(?m)^[ \t]+|[ \t,;]+$", "", text))
        if not text:
            return np.zeros((0, 1), np.int64)
        options = arrow_csv.ReadOptions(autogenerate_column_names=True, use_threads=False)
        table = arrow_csv.read_csv(pa.py_buffer(f"{text}\n".encode()), options)
        if any(column.null_count for column in table.columns):
            raise ValueError("a value is missing")
        return np.stack([column.cast(pa.int64()).to_numpy() for column in table.columns], 1)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
