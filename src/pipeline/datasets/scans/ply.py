"""PLY meshes and clouds, with the textures of MeshLab and Blender."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from operator import methodcaller
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import FAR, ScanFile, fan, named_colours, read_texture, require_within_limit, textured
from pipeline.errors import reading
from pipeline.records import Array

HEADER_BYTES = 1 << 16
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": None}
UV_NAMES = ("s", "t"), ("u", "v"), ("texture_u", "texture_v")
Stored = Callable[[np.dtype], np.dtype]  # from a declared type to the one in the body
Columns = dict[str, Array]  # a list property is its values laid end to end, and its lengths under "<name> count"


@dataclass(frozen=True)
class Element:
    count: int
    properties: dict[str, list[np.dtype]]  # a list has two types: its length's, then its values'


@dataclass(frozen=True)
class Header:
    size: int
    byte_order: str | None  # None for text
    elements: dict[str, Element]
    textures: list[str]


def read_header(path: Path) -> Header:
    with reading(path), path.open("rb") as file:
        found = re.match(rb"(?is)ply\s.*?\n *end_header[ \t]*\r?\n", file.read(HEADER_BYTES))
        if not found:
            raise ValueError("it has no PLY header")
        text, elements = found[0].decode(errors="replace"), {}
        for keyword, *words in filter(None, map(str.split, text.lower().splitlines())):
            if keyword == "format":
                byte_order = BYTE_ORDERS[words[0]]
            elif keyword == "element":
                element = elements[words[0]] = Element(int(words[1]), {})
            elif keyword == "property":
                types = words[1:3] if words[0] == "list" else words[:1]
                element.properties[words[-1]] = [np.dtype(TYPES.get(name, name)) for name in types]
        if not set("xyz") <= set(elements.get("vertex", Element(0, {})).properties):
            raise ValueError("it has no vertices with x, y and z")
        return Header(found.end(), byte_order, elements, re.findall(r"(?i)comment +TextureFile +(.*)", text))


def read_ply(path: Path) -> ScanFile:
    header = read_header(path)
    require_within_limit(header.elements["vertex"].count, path)
    with reading(path):
        elements = _read_body(path, header)
        vertices, polygons = elements["vertex"], elements.get("face", {})
        name, none = "vertex_index" if "vertex_index" in polygons else "vertex_indices", np.zeros(0, np.int32)
        sizes = polygons.get(f"{name} count", none)
        places, polygon = fan(sizes)
        faces, texture = polygons.get(name, none)[places], {}
        uv_names = next((names for names in UV_NAMES if set(names) <= set(vertices)), ())
        if header.textures and len(faces) and (uv_names or "texcoord" in polygons):
            material = polygons.get("texnumber", np.zeros_like(sizes))
            if "texcoord" in polygons:
                uv = polygons["texcoord"].reshape(sizes.sum(), 2)[places]
            else:
                uv = np.stack([vertices[each] for each in uv_names], 1)[faces]
            texture = textured(uv, material[polygon], [read_texture(each, path) for each in header.textures])
        xyz = np.stack([vertices[axis] for axis in "xyz"], 1)
        return ScanFile(path, xyz, named_colours(vertices), faces, texture, vertices)


def _read_body(path: Path, header: Header) -> dict[str, Columns]:
    elements, wanted = {}, {"vertex", "face"} & set(header.elements)
    with path.open("rb") as file:
        file.seek(header.size)
        body, lines = np.fromfile(file, np.uint8, -1 if header.byte_order else 0), filter(bytes.strip, file)
        for name, element in header.elements.items():
            if header.byte_order:
                elements[name], body = _read_element(body, element, methodcaller("newbyteorder", header.byte_order))
            else:
                elements[name] = _read_text_element(list(islice(lines, element.count)), element)
            for key, types in element.properties.items():
                # Text holds more digits than its header admits, and georeferenced coordinates need them.
                if header.byte_order or key not in ("x", "y", "z") or not (np.abs(elements[name][key]) >= FAR).any():
                    elements[name][key] = elements[name][key].astype(types[-1], copy=False)
            if wanted <= set(elements):
                break
    return elements


def _read_text_element(lines: list[bytes], element: Element) -> Columns:
    """Parsed, text is a binary body in which every value is a double."""
    if len(lines) < element.count:
        raise ValueError("it ends early")
    try:
        values = np.loadtxt(lines, ndmin=2) if lines else np.zeros((0, 0))
        row_bytes = values.strides[0]  # MeshLab writes more values on a line than it declares
    except ValueError:  # lines of several lengths
        values, row_bytes = np.array(b" ".join(lines).split(), float), 0
    return _read_element(values.reshape(-1).view(np.uint8), element, lambda _: np.dtype(float), row_bytes)[0]


def _read_element(body: Array, element: Element, stored: Stored, row_bytes: int = 0) -> tuple[Columns, Array]:
    """Returns the rest of the body too. Rows come in runs whose lists have equal lengths; most files are one run."""
    properties = {name: list(map(stored, types)) for name, types in element.properties.items()}
    if not 0 <= element.count * sum(types[0].itemsize for types in properties.values()) <= len(body):
        raise ValueError("it ends early")
    lengths = [f"{name} count" for name, types in properties.items() if len(types) == 2]
    runs, left, reach = [], element.count if properties else 0, element.count
    while left:
        layout = _row_layout(body, properties, row_bytes)
        rows = np.frombuffer(body, layout, min(left, reach, len(body) // layout.itemsize))
        for name in lengths:
            differs = rows[name] != rows[name][0]
            rows = rows[: differs.argmax()] if differs.any() else rows
        runs.append(rows)
        body, left, reach = body[rows.nbytes :], left - len(rows), 4 * len(rows)
    columns = {
        name: np.concatenate([run[name].ravel() for run in runs] or [np.zeros(0)]) for name in [*properties, *lengths]
    }
    return columns | {name: columns[name].astype(np.int64) for name in lengths}, body


def _row_layout(row: Array, properties: dict[str, list[np.dtype]], row_bytes: int) -> np.dtype:
    fields, size = list[tuple](), 0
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
