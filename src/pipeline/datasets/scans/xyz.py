"""Clouds as text, a point to a line, with any separator and any lines of titles or counts above."""

import io
import re
from pathlib import Path

import numpy as np

from pipeline.datasets.formats.text import read_text
from pipeline.datasets.scans.base import ScanFile, eight_bit, named_colours, require_within_limit
from pipeline.errors import reading
from pipeline.records import Array

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
ROW = re.compile(rf"(?im)^[ \t]*{NUMBER}(?:[ \t]+{NUMBER}){{2,}}[ \t]*$")
DECIMAL_COMMA = re.compile(r"(?m)^[ \t]*(?:-?\d+(?:,\d+)?(?:[eE][-+]?\d+)?[ \t;]+){2}-?\d")
TITLE_BYTES = 1 << 16


def read_xyz(path: Path) -> ScanFile:
    text = read_text(path).replace('"', "")
    require_within_limit(text.count("\n") - 1, path)
    with reading(path, "Each line must hold x, y and z, and perhaps a colour."):
        comma = "." if DECIMAL_COMMA.search(text, 0, TITLE_BYTES) else " "
        text = text.replace(",", comma).replace(";", " ")
        first = ROW.search(text, 0, TITLE_BYTES)
        if not first:
            raise ValueError("no line of three numbers is near its start")
        title, body = text[: first.start()].strip().rpartition("\n")[2], text[first.start() :]
        if path.suffix.lower() == ".pts":  # each station begins with its number of points
            body = re.sub(r"(?m)^\d+ *$", "", body)
        table = np.loadtxt(io.BytesIO(body.encode()), comments=("#", "//") if "//" in body else "#", ndmin=2)

    names = re.findall(r"[a-z_]\w*", re.sub(r"\(.*?\)|\[.*?\]", "", title.lower()))
    if len(names) == table.shape[1] and set("xyz") <= set(names):
        columns = dict(zip(names, table.T, strict=True))
        return ScanFile(path, np.stack([columns[axis] for axis in "xyz"], 1), named_colours(columns))
    return ScanFile(path, table[:, :3], _unnamed_colours(np.nan_to_num(table[:, 3:])))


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
