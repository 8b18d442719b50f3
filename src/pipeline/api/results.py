"""What `segment` returns, and the folder that it writes."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.api.display import FEATURES, PAGE, Cloud, Display, Facts, Found, Index
from pipeline.datasets.scans.base import ScanFile
from pipeline.errors import InputError, some
from pipeline.geometry.boxes import fit_box, members_of
from pipeline.geometry.shading import shaded
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL
from pipeline.records.predictions import Prediction
from pipeline.records.scans import Points, Scan
from pipeline.report.viewer import shown_points
from pipeline.store.files import atomically, write_bytes

LABELLED, SURFACE, CLASSES, OBJECTS = "labelled.ply", "surface.ply", "classes.txt", "objects.csv"
OVERLAY = "misaligned.jpg"
OUTPUTS = LABELLED, SURFACE, CLASSES, OBJECTS, PAGE, FEATURES
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "i4": "int"}
BOX_COLUMNS = "x", "y", "z", "length", "width", "height", "qw", "qx", "qy", "qz"
COLUMNS = "instance", "class", "label", "score", "points", *BOX_COLUMNS


@dataclass(frozen=True)
class Segmentation:
    """The arrays have a row for each vertex of the scan's file."""

    folder: Path
    classes: list[str]
    label: Array  # int32: an index into `classes`, or -1 for unknown
    instance: Array  # int32: an object's number, or 0
    confidence: Array  # float32
    objects: list[Found]  # best first
    warnings: list[str]


def require_free(folder: Path, inputs: Sequence[Path]) -> None:
    """Only an earlier result is ever replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out names the file {folder}. Name a folder.")
    taken = [folder / name for name in OUTPUTS if (folder / name).exists()]
    own = [path for path in taken if any(each.resolve() in (path.resolve(), folder.resolve()) for each in inputs)]
    if own or (taken and not (folder / FEATURES).exists()):
        raise InputError(f"{some(own or taken)} would be overwritten. Name another folder with --out.")


@dataclass(frozen=True)
class Labelled:
    file: ScanFile
    scan: Scan
    classes: list[str]
    points: Points
    views: Array  # (P,) how many see each point
    prediction: Prediction  # of the points
    index: Index | None

    def write(self, folder: Path, notes: list[str]) -> Segmentation:
        scan, points, of_vertices = self.scan, self.points, self.prediction.at(self.points.nearest)
        is_sampled = len(points.xyz) > len(scan.xyz)
        xyz, rgb, point = (
            (points.xyz, points.rgb, np.arange(len(points.xyz)))
            if is_sampled
            else (scan.xyz, self._rgb, points.nearest)
        )
        objects = self._objects(xyz, self.prediction.instance[point])
        display = self._display(xyz, rgb, point, objects, notes)
        display.save(folder)  # first, since it marks the folder as a result

        result, colours = of_vertices.with_gaps(scan.finite), self.file.rgb
        if scan.finite is None and (scan.texels is not None or colours is None):
            colours = self._rgb if (self._rgb != self._rgb[0]).any() else None
        _write_ply(folder / LABELLED, self.file.xyz, colours, result, self.file.faces)
        (folder / OVERLAY).unlink(missing_ok=True)
        (folder / SURFACE).unlink(missing_ok=True)
        if is_sampled:
            _write_ply(folder / SURFACE, points.xyz @ scan.axes.T + scan.origin, points.rgb, self.prediction)
        write_bytes(folder / CLASSES, "".join(f"{name}\n" for name in self.classes).encode())
        write_csv(folder / OBJECTS, COLUMNS, list(map(_row, objects)))
        display.write_page(folder)
        return Segmentation(folder, self.classes, result.label, result.instance, result.confidence, objects, notes)

    @cached_property
    def _rgb(self) -> Array:
        has_own = self.scan.has_colour and self.scan.texels is None
        return self.scan.rgb if has_own else self.points.rgb[self.points.nearest]

    def _display(self, xyz: Array, rgb: Array, point: Array, objects: list[Found], notes: list[str]) -> Display:
        scan, shown = self.scan, shown_points(len(xyz))
        xyz, rgb, point = xyz[shown], rgb[shown], point[shown]
        found, views = self.prediction.at(point), self.views[point]
        summary = (
            f"{len(self.file.xyz):,} vertices and {len(objects)} objects. Views see {(views > 0).mean():.0%} of the "
            f"scan, and {(found.label == NO_LABEL).mean():.0%} of it is unknown."
        )
        names = [self.classes[label] for label in found.object_label]
        rgb = rgb if (rgb != rgb[0]).any() else shaded(Scan(xyz, rgb)).rgb
        return Display(
            Facts(self.file.path.name, summary, notes, self.classes, names, objects),
            Cloud(xyz, rgb, found.label, found.instance, views, scan.axes, scan.origin),
            self.index
            and replace(self.index, regions=replace(self.index.regions, region=self.index.regions.region[point])),
        )

    def _objects(self, xyz: Array, instance: Array) -> list[Found]:
        found = zip(members_of(instance), self.prediction.object_label, self.prediction.object_score, strict=False)
        return [
            Found(
                number,
                self.classes[label],
                int(label),
                float(score),
                len(members),
                fit_box(xyz[members], self.scan.axes, self.scan.origin),
            )
            for number, (members, label, score) in enumerate(found, 1)
            if len(members)
        ]


def write_csv(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """CSV in which no text can run as a spreadsheet's formula."""
    text = io.StringIO()
    safe = (
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in rows
    )
    csv.writer(text).writerows([header, *safe])
    write_bytes(path, text.getvalue().encode(errors="replace"))


def _row(found: Found) -> list[object]:
    numbers = (round(value, 6) for value in (*found.box.centre, *found.box.size, *found.box.rotation))
    return [found.number, found.name, found.label, round(found.score, 4), found.points, *numbers]


def _write_ply(path: Path, xyz: Array, rgb: Array | None, result: Prediction, faces: Array | None = None) -> None:
    columns = dict(zip("xyz", (xyz if xyz.dtype == np.float32 else xyz.astype(np.float64, copy=False)).T, strict=True))
    columns |= {} if rgb is None else dict(zip(("red", "green", "blue"), rgb.T, strict=True))
    columns |= {"label": result.label.astype(np.int32), "instance": result.instance, "confidence": result.confidence}
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(xyz)}"]
    header += [f"property {PLY_TYPES[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    triangles = np.empty(0 if faces is None else len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    if len(triangles):
        header += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
        triangles["count"], triangles["corners"] = 3, faces
    with atomically(path) as draft, draft.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        file.write(
            np.rec.fromarrays(list(columns.values()), [(name, values.dtype) for name, values in columns.items()]).data
        )
        file.write(triangles.data)
