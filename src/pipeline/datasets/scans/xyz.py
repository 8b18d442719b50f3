"""Clouds as text, a point to a line, with any separator and any lines of titles or counts above."""

import io
import re
from pathlib import Path

import numpy as np

from pipeline.datasets.formats.text import read_text
from pipeline.datasets.scans.base import COLOUR_NAMES, ScanFile, eight_bit, named_colours, require_within_limit
from pipeline.errors import reading
from pipeline.records import Array

NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
DECIMAL_COMMA = re.compile(r"(?m)^[ \t]*(?:-?\d+(?:,\d+)?(?:[eE][-+]?\d+)?[ \t;]+){2}-?\d")
GROUPED = re.compile(r'"-?\d+,\d{3}[.,"]')
TITLE_BYTES = 1 << 16


def read_xyz(path: Path) -> ScanFile:
    text = read_text(path)
    require_within_limit(text.count("\n") - 1, path)
    with reading(path, "Each line must hold x, y and z, and perhaps a colour."):
        if grouped := GROUPED.search(text, 0, TITLE_BYTES):
            raise ValueError(f"{grouped[0]} has a comma inside its quotes, which may mark thousands or decimals")
        text = text.replace('"', "")
        text = text.replace(",", "." if DECIMAL_COMMA.search(text, 0, TITLE_BYTES) else " ").replace(";", " ")
        names, body = _header_and_body(text)
        if path.suffix.lower() == ".pts":  # each station begins with its number of points
            body = re.sub(r"(?m)^\d+ *$", "", body)
        used = [name for name in names if name in ("x", "y", "z") or any(name in each for each in COLOUR_NAMES)]
        comments, columns = ("#", "//") if "//" in body else "#", list(map(names.index, used)) or None
        table = np.loadtxt(io.BytesIO(body.encode()), comments=comments, usecols=columns, ndmin=2)
        if not names:
            return ScanFile(path, table[:, [0, 1, 2]], _unnamed_colours(np.nan_to_num(table[:, 3:])))
        named = dict(zip(used, table.T, strict=True))
        return ScanFile(path, np.stack([named[axis] for axis in "xyz"], 1), named_colours(named))


def _header_and_body(text: str) -> tuple[list[str], str]:
    """The columns' names, if x, y and z are among them, and the text from the first line that is mostly numbers."""
    names, at = list[str](), 0
    for line in text[:TITLE_BYTES].splitlines(keepends=True):
        cells = line.split()
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        if len(cells) >= 3 and (names or 2 * numbers > len(cells)) and numbers and not re.match(r"\s*(# |//)", line):
            if names and len(names) != len(cells):
                raise ValueError(f"its header names {len(names)} columns, and its first point has {len(cells)}")
            if line.lstrip().startswith("#"):
                raise ValueError(f"its first point begins with {cells[0]}")
            return names, text[at:]
        words = re.findall(r"[a-z_]\S*", re.sub(r"\(.*?\)|\[.*?\]", "", line.lower()))
        names, at = words if set("xyz") <= set(words) else names, at + len(line)
    raise ValueError("no line of three numbers is near its start")


def _unnamed_colours(extra: Array) -> Array | None:
    """Of the runs of three columns that could be a colour, the one whose channels differ least.

    That tells a colour from the intensity before it, and from the alpha or the normal after it.
    """
    extra_sample, gaps = extra[:: len(extra) // 10_000 + 1], {}
    for first in range(extra.shape[1] - 2):
        values = extra_sample[:, first : first + 3]
        is_normal = np.allclose(np.linalg.norm(values, axis=1), 1, atol=0.02)
        if values.min() >= 0 and (values.max() <= 1 or (values == values.round()).all()) and not is_normal:
            gaps[first] = np.abs(np.diff(values)).mean() / max(values.mean(), 1e-9)
    best = min(gaps, key=gaps.__getitem__, default=None)
    return None if best is None else eight_bit(extra[:, best : best + 3])
