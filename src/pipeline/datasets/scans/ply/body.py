"""The data of a PLY file, as text or binary."""

from collections.abc import Callable
from itertools import islice
from operator import methodcaller
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import FAR
from pipeline.datasets.scans.ply.header import Element, Header
from pipeline.records import Array

Stored = Callable[[np.dtype], np.dtype]  # from a declared type to the one in the body
Columns = dict[str, Array]  # a list property is its values laid end to end, and its lengths under "<name> count"


def read_body(path: Path, header: Header) -> dict[str, Columns]:
    """The elements up to the vertices and the faces, by name."""
    wanted = {"vertex", "face"} & set(header.elements)
    elements = {}
    with path.open("rb") as file:
        file.seek(header.size)
        body = np.fromfile(file, np.uint8, -1 if header.byte_order else 0)
        lines = filter(bytes.strip, file)
        for name, element in header.elements.items():
            if header.byte_order:
                columns, body = _read_element(body, element, methodcaller("newbyteorder", header.byte_order))
            else:
                columns = _read_text_element(list(islice(lines, element.count)), element)
            for key, types in element.properties.items():
                if header.byte_order or _fits(key, columns[key], types[-1]):
                    columns[key] = columns[key].astype(types[-1], copy=False)
            elements[name] = columns
            if wanted <= set(elements):
                break
    return elements


def _fits(name: str, values: Array, declared: np.dtype) -> bool:
    """Text may hold more than its header admits: the digits of georeferenced coordinates, or colours past 255."""
    if declared.kind == "f":
        return name not in ("x", "y", "z") or not (np.abs(values) >= FAR).any()
    limits = np.iinfo(declared)
    return bool(((values >= limits.min) & (values <= limits.max) & (values == values.round())).all())


def _read_text_element(lines: list[bytes], element: Element) -> Columns:
    """Parsed, text is a binary body in which every value is a double."""
    if len(lines) < element.count:
        raise ValueError("it ends early")
    try:
        values = np.loadtxt(lines, ndmin=2) if lines else np.zeros((0, 0))
        row_bytes = values.strides[0]  # MeshLab writes more values on a line than it declares
    except ValueError:  # lines of several lengths
        values = np.array(b" ".join(lines).split(), float)
        row_bytes = 0
    return _read_element(values.reshape(-1).view(np.uint8), element, lambda _: np.dtype(float), row_bytes)[0]


def _read_element(body: Array, element: Element, stored: Stored, row_bytes: int = 0) -> tuple[Columns, Array]:
    """Returns the rest of the body too. Rows come in runs whose lists have equal lengths; most files are one run."""
    properties = {name: list(map(stored, types)) for name, types in element.properties.items()}
    if not 0 <= element.count * sum(types[0].itemsize for types in properties.values()) <= len(body):
        raise ValueError("it ends early")
    lengths = [f"{name} count" for name, types in properties.items() if len(types) == 2]
    runs = []
    rows_left = element.count if properties else 0
    look_ahead = element.count  # rows; it shrinks after a short run, so that many short runs stay cheap
    while rows_left:
        layout = _row_layout(body, properties, row_bytes)
        rows = np.frombuffer(body, layout, min(rows_left, look_ahead, len(body) // layout.itemsize))
        for name in lengths:
            differs = rows[name] != rows[name][0]
            rows = rows[: differs.argmax()] if differs.any() else rows
        runs.append(rows)
        body = body[rows.nbytes :]
        rows_left -= len(rows)
        look_ahead = 4 * len(rows)
    columns = {
        name: np.concatenate([run[name].ravel() for run in runs] or [np.zeros(0)]) for name in [*properties, *lengths]
    }
    return columns | {name: columns[name].astype(np.int64) for name in lengths}, body


def _row_layout(row: Array, properties: dict[str, list[np.dtype]], row_bytes: int) -> np.dtype:
    """That of the first row, whose lists state their own lengths."""
    fields: list[tuple] = []
    size = 0
    for name, (first, *values) in properties.items():
        fields.append((f"{name} count" if values else name, first))
        size += first.itemsize
        if values and size <= len(row):
            length = int(np.frombuffer(row, first, 1, size - first.itemsize)[0])
            fields.append((name, values[0], (length,)))
            size += length * values[0].itemsize
        if size > len(row):
            raise ValueError("it ends early")
    return np.dtype([*fields, (" surplus", np.uint8, (max(0, row_bytes - size),))])
