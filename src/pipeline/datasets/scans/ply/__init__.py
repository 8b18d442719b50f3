"""PLY meshes, clouds and Gaussian splats, with the textures of MeshLab and Blender."""

from pathlib import Path

import numpy as np

from pipeline.datasets.formats.paths import existing_files
from pipeline.datasets.scans.base import ScanFile, fan, require_within_limit
from pipeline.datasets.scans.colours import named_colours
from pipeline.datasets.scans.ply.body import Columns, read_body
from pipeline.datasets.scans.ply.header import read_header
from pipeline.datasets.scans.textures import NO_IMAGE, find_texture, painted, read_textures, with_face_colours
from pipeline.errors import reading
from pipeline.records import Array

UV_NAMES = ("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t")


def read_ply(path: Path) -> ScanFile:
    header = read_header(path)
    counts = {name: element.count for name, element in header.elements.items()}
    require_within_limit(counts["vertex"], path, counts.get("face", 0))
    with reading(path):
        elements = read_body(path, header)
        vertices = elements["vertex"]
        xyz = np.stack([vertices[axis] for axis in "xyz"], 1)
        polygons = elements.get("face", {})
        corners = next((name for name in ("vertex_indices", "vertex_index") if name in polygons), None)
        if corners is None or not counts["face"]:
            return ScanFile(path, xyz, named_colours(vertices), properties=vertices)

        sizes = polygons[f"{corners} count"]
        places, polygon = fan(sizes)
        faces = polygons[corners].astype(np.int32, copy=False)[places]
        file = ScanFile(path, xyz, named_colours(vertices), faces, properties=vertices)
        if header.textures:
            file = _textured(file, header.textures, polygons, sizes)
        face_colours = named_colours(polygons)
        return with_face_colours(file, None if face_colours is None else face_colours[polygon])


def ply_properties(path: Path) -> list[str]:
    return list(read_header(path).elements["vertex"].properties)


def ply_companions(path: Path) -> list[Path]:
    return existing_files(read_header(path).textures, path)


def _textured(file: ScanFile, names: list[str], polygons: Columns, sizes: Array) -> ScanFile:
    """Texture coordinates are a list on each polygon, which may be empty, or else two properties of the vertices."""
    places, polygon = fan(sizes)
    image = polygons.get("texnumber", np.zeros_like(sizes)).astype(np.int64)
    image[(image < 0) | (image >= len(names))] = NO_IMAGE
    if "texcoord" in polygons:
        is_mapped = polygons["texcoord count"] > 0
        image[~is_mapped] = NO_IMAGE
        uv = np.zeros((sizes.sum(), 2), np.float32)
        uv[is_mapped.repeat(sizes)] = polygons["texcoord"].reshape(-1, 2)
        uv = uv[places]
    elif pair := next((pair for pair in UV_NAMES if set(pair) <= set(file.properties)), None):
        uv = np.stack([file.properties[name] for name in pair], 1)[file.faces]
    else:
        return file
    images = read_textures([find_texture(name, file.path, file.path) for name in names], file.path)
    return painted(file, uv, image[polygon], images)
