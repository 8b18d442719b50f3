"""A glTF file's JSON tree, and the buffers, arrays and images that it points to."""

import base64
import json
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, unquote_to_bytes

import numpy as np

from pipeline.datasets.formats.binary import unpack
from pipeline.datasets.formats.paths import named_file
from pipeline.datasets.scans.textures import ImageSource, find_texture
from pipeline.errors import InputError
from pipeline.records import Array

COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
Tree = dict[str, Any]


class Document:
    """Only the JSON is read at first, so that listing a dataset stays quick."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._buffers: dict[int, memoryview] = {}
        self._binary_chunk = None  # where it begins, in a GLB
        with path.open("rb") as file:
            if file.read(4) == b"glTF":
                if unpack(file, "<2I")[0] != 2:
                    raise ValueError("it is not glTF 2")
                self.tree: Tree = json.loads(self._chunk(file))
                self._binary_chunk = file.tell()
            else:
                self.tree = json.loads(path.read_bytes())

    def file_names(self) -> list[str]:
        """Of the buffers and images that lie in files of their own."""
        uris = [each.get("uri", "data:") for kind in ("buffers", "images") for each in self.tree.get(kind, [])]
        return [self._file_name(uri) for uri in uris if not uri.startswith("data:")]

    def count(self, accessor: int) -> int:
        return self.tree["accessors"][accessor]["count"]

    def array(self, accessor: int, count: int) -> Array:
        """(count, components). Normalised integers become fractions."""
        stated = self.tree["accessors"][accessor]
        if stated["count"] != count:
            raise ValueError("the attributes of a primitive differ in length")
        component = np.dtype(COMPONENT_TYPES[stated["componentType"]])
        shape = count, COMPONENT_COUNTS[stated["type"]]
        values = self._rows(stated, component, shape) if "bufferView" in stated else np.zeros(shape, component)
        if sparse := stated.get("sparse"):
            index_type = np.dtype(COMPONENT_TYPES[sparse["indices"]["componentType"]])
            changed = self._rows(sparse["indices"], index_type, (sparse["count"], 1))[:, 0]
            values = values.copy()
            values[changed] = self._rows(sparse["values"], component, (sparse["count"], shape[1]))
        if stated.get("normalized") and component.kind != "f":
            return np.maximum(values / np.iinfo(component).max, -1)
        return values

    def image(self, index: int) -> ImageSource | None:
        stated = self.tree["images"][index]
        if "uri" not in stated:
            return bytes(self._view(stated["bufferView"]))
        if stated["uri"].startswith("data:"):
            return _embedded(stated["uri"])
        return find_texture(self._file_name(stated["uri"]), self.path, self.path)

    def _rows(self, stated: Tree, component: np.dtype, shape: tuple[int, int]) -> Array:
        view = self._view(stated["bufferView"])
        row_bytes = shape[1] * component.itemsize
        stride = self.tree["bufferViews"][stated["bufferView"]].get("byteStride") or row_bytes
        offset = stated.get("byteOffset", 0)
        if stride < row_bytes or offset < 0 or offset + (shape[0] - 1) * stride + row_bytes > len(view):
            raise ValueError("an array does not fit in its buffer")
        return np.ndarray(shape, component, view, offset, (stride, component.itemsize))

    def _view(self, index: int) -> memoryview:
        stated = self.tree["bufferViews"][index]
        if stated["buffer"] not in self._buffers:
            self._buffers[stated["buffer"]] = memoryview(self._read_buffer(stated["buffer"]))
        view = self._buffers[stated["buffer"]][stated.get("byteOffset", 0) :][: stated["byteLength"]]
        if len(view) != stated["byteLength"]:
            raise ValueError("a buffer ends early")
        return view

    def _read_buffer(self, index: int) -> bytes:
        uri = self.tree["buffers"][index].get("uri")
        if uri is None:
            if self._binary_chunk is None:
                raise ValueError("a buffer has no data")
            with self.path.open("rb") as file:
                file.seek(self._binary_chunk)
                return self._chunk(file)
        if uri.startswith("data:"):
            return _embedded(uri)
        path = named_file(self._file_name(uri), self.path)
        if not path.is_file():
            raise InputError(f"{self.path} keeps its points in {path}, which is missing. Put it there.")
        return path.read_bytes()

    def _chunk(self, file: BinaryIO) -> bytes:
        size, _ = unpack(file, "<I4s")
        if file.tell() + size > self.path.stat().st_size:
            raise ValueError("it ends early")
        return file.read(size)

    def _file_name(self, uri: str) -> str:
        """A URI escapes spaces and more. Some exporters forget to, so a name that exists as it stands is kept."""
        return uri if "%" in uri and (self.path.parent / uri).is_file() else unquote(uri)


def _embedded(uri: str) -> bytes:
    kind, _, data = uri.partition(",")
    return base64.b64decode(data) if kind.endswith(";base64") else unquote_to_bytes(data)
