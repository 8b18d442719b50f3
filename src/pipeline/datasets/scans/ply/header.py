"""What a PLY file declares before its data."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.errors import reading

HEADER_BYTES = 1 << 16
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": None}


@dataclass(frozen=True)
class Element:
    count: int
    properties: dict[str, list[np.dtype]]  # a list has two types: its length's, then its values'


@dataclass(frozen=True)
class Header:
    size: int  # bytes
    byte_order: str | None  # None for text
    elements: dict[str, Element]
    textures: list[str]  # the names of image files


def read_header(path: Path) -> Header:
    with reading(path), path.open("rb") as file:
        found = re.match(rb"(?is)ply\s.*?\n *end_header[ \t]*\r?\n", file.read(HEADER_BYTES))
        if not found:
            raise ValueError("it has no PLY header")
        text = found[0].decode(errors="surrogateescape")
        elements = {}
        for keyword, *words in filter(None, map(str.split, text.lower().splitlines())):
            if keyword == "format":
                byte_order = BYTE_ORDERS[words[0]]
            elif keyword == "element":
                element = elements[words[0]] = Element(int(words[1]), {})
            elif keyword == "property":
                types = words[1:3] if words[0] == "list" else words[:1]
                element.properties[words[-1]] = [np.dtype(TYPES.get(name, name)) for name in types]
        if "vertex" not in elements or not set("xyz") <= set(elements["vertex"].properties):
            raise ValueError("it has no vertices with x, y and z")
        textures = [name.strip().strip('"') for name in re.findall(r"(?i)comment +TextureFile +(.*)", text)]
        return Header(found.end(), byte_order, elements, textures)
