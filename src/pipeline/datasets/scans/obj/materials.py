"""The .mtl files that give an OBJ mesh its textures and plain colours."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.datasets.formats.paths import existing_files, named_file
from pipeline.datasets.scans.colours import eight_bit
from pipeline.errors import reading
from pipeline.records import Array

log = logging.getLogger(__name__)

MAP_OPTION = re.compile(r"-(imfchan|type)\s+\w+\s+|-(\w+)((?:\s+(?:[-+.\d]+|on|off)(?=\s))+)\s+")


@dataclass(frozen=True)
class Material:
    library: Path  # the file that defines it
    colour: Array | None = None  # Kd, as an image of one pixel
    texture: str | None = None  # the name of map_Kd's file
    scale: tuple[float, float] = (1.0, 1.0)  # of the texture coordinates
    offset: tuple[float, float] = (0.0, 0.0)


def statements_of(path: Path) -> str:
    """The text of an OBJ or MTL file, with a statement to a line. Names may be in any encoding."""
    return path.read_text("utf-8-sig", "surrogateescape").replace("\\\n", " ")


def library_names(statement: str) -> list[str]:
    """The files in an `mtllib` statement. There may be several, and their names may hold spaces."""
    text = statement.replace('"', "").strip()
    return [name.strip() for name in re.findall(r"(?i).+?\.mtl(?=\s|$)", text)] or [text]


def read_materials(names: list[str], mesh: Path) -> dict[str, Material]:
    materials: dict[str, Material] = {}
    for name in dict.fromkeys(names):
        library = named_file(name, mesh)
        if library.is_file():
            materials |= _read_library(library)
        else:
            log.warning("%s names the materials %s, which are missing. Labels are better with them.", mesh, name)
    return materials


def material_files(names: list[str], mesh: Path) -> list[Path]:
    """The libraries of these names, and their textures, as far as they exist."""
    files = existing_files(names, mesh)
    for library in list(files):
        textures = [material.texture for material in _read_library(library).values() if material.texture]
        files += existing_files(textures, library, mesh)
    return list(dict.fromkeys(files))


def _read_library(path: Path) -> dict[str, Material]:
    materials = {}
    with reading(path):
        for definition in re.split(r"(?m)^[ \t]*newmtl\b", statements_of(path))[1:]:
            name, _, body = definition.partition("\n")
            values = {key.lower(): value for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(.*)", body)}
            texture, options = _map(values.get("map_kd", ""))
            scale = _pair(options.get("s", ""), default=1.0)
            offset = _pair(options.get("o", ""), default=0.0)
            materials[name.strip()] = Material(path, _colour(values.get("kd", "")), texture or None, scale, offset)
    return materials


def _map(statement: str) -> tuple[str, dict[str, str]]:
    """The file's name, and the options that come before it."""
    options = {}
    while option := MAP_OPTION.match(statement):
        options[option[2]] = option[3]
        statement = statement[option.end() :]
    return statement.strip().strip('"'), options


def _pair(option: str, default: float) -> tuple[float, float]:
    u, v, *_ = [*map(float, option.split()), default, default]
    return u, v


def _colour(statement: str) -> Array | None:
    """One number stands for all three channels."""
    numbers = statement.partition("#")[0].split()
    if not numbers or numbers[0] in ("spectral", "xyz"):
        return None
    return eight_bit(np.resize(np.array(numbers, float), (1, 1, 3)), stated_range=1)
