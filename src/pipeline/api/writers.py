"""The files that other programs open."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.records import Array
from pipeline.records.predictions import Prediction

PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "i4": "int"}
FORMULA_STARTS = tuple("=+-@\t\r")


def write_csv(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """CSV in which no text can run as a spreadsheet's formula."""
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows([header, *(map(_as_text, row) for row in rows)])


def write_ply(path: Path, xyz: Array, rgb: Array | None, result: Prediction, faces: Array | None = None) -> None:
    positions = xyz if xyz.dtype == np.float32 else xyz.astype(np.float64, copy=False)
    columns = dict(zip("xyz", positions.T, strict=True))
    if rgb is not None:
        columns |= dict(zip(("red", "green", "blue"), rgb.T, strict=True))
    columns |= {"label": result.label.astype(np.int32), "instance": result.instance, "confidence": result.confidence}
    vertices = np.rec.fromarrays(list(columns.values()), [(name, values.dtype) for name, values in columns.items()])

    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(xyz)}"]
    header += [f"property {PLY_TYPES[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    triangles = np.empty(0 if faces is None else len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    if len(triangles):
        header += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
        triangles["count"] = 3
        triangles["corners"] = faces
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        file.write(vertices.data)
        file.write(triangles.data)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
