"""Wavefront OBJ. The vertices are its `v` lines; mesh libraries split those at texture seams and regroup them."""

import logging
import re
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import ScanFile, eight_bit, fan, read_texture, require_within_limit, textured
from pipeline.errors import reading
from pipeline.records import Array

log = logging.getLogger(__name__)

MAP_OPTIONS = r"^(?:-\w+(?:\s+(?:[-+.\d]+|on|off)(?=\s))*\s+)*"


def read_obj(path: Path) -> ScanFile:
    with reading(path):
        text = _text(path)
        lines: dict[str, list[str]] = {keyword: [] for keyword in ("v", "vt", "f", "usemtl", "mtllib")}
        before = []  # for each face: how many vertices, texture coordinates and materials came before it
        for keyword, rest in re.findall(r"(?m)^[ \t]*(v|vt|f|usemtl|mtllib)[ \t]+([^#\n]*)", text):
            lines[keyword].append(rest.strip())
            if keyword == "f":
                before.append((len(lines["v"]), len(lines["vt"]), len(lines["usemtl"])))
        require_within_limit(len(lines["v"]), path)
        if not lines["v"]:
            raise ValueError("it has no vertices")
        coloured = all(len(line.split()) >= 6 for line in lines["v"])
        vertices = np.loadtxt(lines["v"], usecols=range(6 if coloured else 3), ndmin=2)
        xyz, rgb = vertices[:, :3], eight_bit(vertices[:, 3:]) if coloured else None
        if not before:
            return ScanFile(path, xyz, rgb)

        places, polygon = fan(np.array([len(line.split()) for line in lines["f"]]))
        corners, counts = _corners(lines["f"])[places], np.array(before)[polygon]
        corners = np.where(corners < 0, corners + counts[:, None, :2], corners - 1)
        uv = np.loadtxt([*lines["vt"], "0 0"], usecols=(0, 1), ndmin=2)[corners[..., 1]]
        library = {name: image for file in lines["mtllib"] for name, image in _materials(path, file).items()}
        names, used = np.unique(["", *lines["usemtl"]], return_inverse=True)
        images = [library.get(name) for name in names]
        if coloured:  # a plain material does not hide the vertices' own colours
            images = [image if image is not None and image.size > 3 else None for image in images]
        return ScanFile(path, xyz, rgb, corners[..., 0], textured(uv, used[counts[:, 2]], images))


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "surrogateescape").replace("\\\n", " ")


def _corners(faces: list[str]) -> Array:
    """(corners, 2): the numbers of the vertex and of the texture coordinate, which is 0 where there is none."""
    padded = (f"{corner}/0".replace("//", "/0/") for face in faces for corner in face.split())
    return np.loadtxt(padded, np.int64, delimiter="/", usecols=(0, 1), ndmin=2)


def _materials(mesh: Path, name: str) -> dict[str, Array | None]:
    """Each material's diffuse image. A plain colour is an image of one pixel."""
    path = mesh.parent / name.strip('"').replace("\\", "/")
    if not path.is_file():
        log.warning("%s names the materials %s, which are missing. Labels are better with them.", mesh, name)
        return {}
    images = {}
    with reading(path):
        for material in re.split(r"(?m)^\s*newmtl[ \t]+", _text(path))[1:]:
            title, _, body = material.partition("\n")
            values = {key.lower(): value for key, value in re.findall(r"(?m)^\s*(\w+)[ \t]+(.*)", body)}
            if "map_kd" in values:
                images[title.strip()] = read_texture(re.sub(MAP_OPTIONS, "", values["map_kd"]), path)
            elif "kd" in values:
                images[title.strip()] = eight_bit(
                    np.resize(np.array(values["kd"].split(), float), (1, 1, 3)).clip(0, 1)
                )
    return images
