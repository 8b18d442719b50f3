"""Wavefront OBJ. The vertices are its `v` lines; mesh libraries split those at texture seams and regroup them."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import ScanFile, fan, line_blocks, require_within_limit
from pipeline.datasets.scans.colours import eight_bit, varies
from pipeline.datasets.scans.obj.materials import Material, library_names, material_files, read_materials, statements_of
from pipeline.datasets.scans.textures import NO_IMAGE, find_texture, painted, read_textures
from pipeline.errors import reading, some
from pipeline.records import Array

log = logging.getLogger(__name__)

GEOMETRY_OR_MATERIAL = re.compile(r"(?m)^[ \t]*(v|vt|f|usemtl)[ \t]+(.*)")
LIBRARY = re.compile(rb"(?:^|\r|\xef\xbb\xbf)[ \t]*mtllib[ \t]+([^\r\n]*)", re.MULTILINE)
NO_MATERIAL = ("", "(null)", "None", "default")  # what exporters call a material that they do not define


@dataclass(frozen=True)
class Triangles:
    vertex: Array  # (T, 3)
    uv: Array  # (T, 3, 2)
    has_uv: Array  # (T,) bool
    material: Array  # (T,) an index into `material_names`
    material_names: list[str]  # "" stands for the faces before any `usemtl`


def read_obj(path: Path) -> ScanFile:
    with reading(path):
        _require_few_enough(path)
        lines, before_faces = _statements(path)
        require_within_limit(len(lines["v"]), path)
        if not lines["v"]:
            raise ValueError("it has no vertices")
        xyz = np.loadtxt(lines["v"], usecols=range(3), ndmin=2)
        rgb, has_colour = _vertex_colours(lines["v"])
        if not lines["f"]:
            return ScanFile(path, xyz, rgb)
        triangles = _triangles(lines, before_faces)
        return _with_materials(ScanFile(path, xyz, rgb, triangles.vertex), triangles, has_colour)


def obj_companions(path: Path) -> list[Path]:
    with reading(path):
        return material_files(_libraries(path), path)


def _require_few_enough(path: Path) -> None:
    vertices = faces = 0
    for block in line_blocks(path):
        text = b"\n" + block.replace(b"\t", b" ").replace(b"\r", b"\n")
        vertices += text.count(b"\nv ")
        faces += text.count(b"\nf ")
        require_within_limit(vertices, path, faces)


def _libraries(path: Path) -> list[str]:
    """They may be named anywhere in the file. Finding the keyword is far quicker than parsing."""
    statements = [found for block in line_blocks(path) if b"mtllib" in block for found in LIBRARY.findall(block)]
    return [name for each in statements for name in library_names(each.decode(errors="surrogateescape"))]


def _statements(path: Path) -> tuple[dict[str, list[str]], Array]:
    """The lines by keyword, and (faces, 3): how many `v`, `vt` and `usemtl` lines came before each face."""
    lines: dict[str, list[str]] = {keyword: [] for keyword in ("v", "vt", "f", "usemtl")}
    before_faces = []
    for statement in GEOMETRY_OR_MATERIAL.finditer(statements_of(path)):
        keyword, rest = statement.groups()
        lines[keyword].append(rest.strip() if keyword == "usemtl" else rest.partition("#")[0])  # as in "Material #2"
        if keyword == "f":
            before_faces.append((len(lines["v"]), len(lines["vt"]), len(lines["usemtl"])))
    return lines, np.array(before_faces)


def _vertex_colours(lines: list[str]) -> tuple[Array | None, Array]:
    """The colours after x, y and z, and which vertices have one."""
    has_colour = np.array([len(line.split()) >= 6 for line in lines])
    if not has_colour.any():
        return None, has_colour
    rgb = np.full((len(lines), 3), np.nan)
    rgb[has_colour] = np.loadtxt([lines[number] for number in np.flatnonzero(has_colour)], usecols=(3, 4, 5), ndmin=2)
    return eight_bit(rgb), has_colour


def _triangles(lines: dict[str, list[str]], before_faces: Array) -> Triangles:
    places, polygon = fan(np.array([len(line.split()) for line in lines["f"]]))
    before = before_faces[polygon]
    padded = (f"{corner}/0".replace("//", "/0/") for face in lines["f"] for corner in face.split())
    numbers = np.loadtxt(padded, np.int64, delimiter="/", usecols=(0, 1), ndmin=2)[places]  # of v, and of vt or 0
    index = np.where(numbers < 0, numbers + before[:, None, :2], numbers - 1)  # negative numbers count backwards
    has_uv = (index[..., 1].min(1) >= 0) & (index[..., 1].max(1) < len(lines["vt"]))
    coordinates = np.loadtxt([*lines["vt"], "0 0"], usecols=(0, 1), ndmin=2)
    uv = coordinates[np.where(has_uv[:, None], index[..., 1], -1)]
    statements, statement = np.unique(before[:, 2], return_inverse=True)
    names, material = np.unique(np.array(["", *lines["usemtl"]])[statements], return_inverse=True)
    return Triangles(index[..., 0], uv, has_uv, material[statement], names.tolist())


def _with_materials(file: ScanFile, triangles: Triangles, has_colour: Array) -> ScanFile:
    """A face shows its material's texture if it can, else its vertices' own colours, else the material's colour."""
    materials = _used_materials(file.path, triangles.material_names)
    textures = _textures(materials, file.path)
    colours = [material.colour for material in materials]
    has_texture = np.array([image is not None for image in textures])[triangles.material] & triangles.has_uv
    has_own_colour = has_colour[triangles.vertex].all(1)
    if not varies(file.rgb) and sum(colour is not None for colour in colours) > 1:
        has_own_colour = np.zeros_like(has_texture)  # one colour on every vertex is only an exporter's filler
    plain = np.where(has_own_colour, NO_IMAGE, triangles.material + len(textures))
    scale = np.array([material.scale for material in materials])[triangles.material, None]
    offset = np.array([material.offset for material in materials])[triangles.material, None]
    image_of_face = np.where(has_texture, triangles.material, plain)
    return painted(file, triangles.uv * scale + offset, image_of_face, [*textures, *colours])


def _used_materials(path: Path, names: list[str]) -> list[Material]:
    """One for each name. A library's only material serves a mesh that never names it, as it does in MeshLab."""
    library = read_materials(_libraries(path), path)
    names = [name if name in library else name.partition("#")[0].strip() for name in names]
    if len(library) == 1 and not set(library) & set(names):
        return [*library.values()] * len(names)
    if library and names == [""]:
        log.warning("%s has several materials, but no `usemtl` says which face has which. Export it again.", path)
    elif library and (unknown := [name for name in names if name not in library and name not in NO_MATERIAL]):
        log.warning("%s uses the materials %s, which are not defined. Export it again.", path, some(unknown))
    return [library.get(name, Material(path)) for name in names]


def _textures(materials: list[Material], path: Path) -> list[Array | None]:
    """One for each material. An image that several of them share is read once."""
    named = dict.fromkeys((material.texture, material.library) for material in materials)
    files = [find_texture(name, library, path) if name else None for name, library in named]
    images = dict(zip(named, read_textures(files, path), strict=True))
    return [images[material.texture, material.library] for material in materials]
