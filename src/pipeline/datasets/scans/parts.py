"""A scan that is made of several meshes and clouds, each with colour of its own kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.colours import GREY
from pipeline.datasets.scans.textures import NO_IMAGE, painted
from pipeline.errors import InputError
from pipeline.records import Array


@dataclass(frozen=True)
class Part:
    xyz: Array  # (n, 3)
    rgb: Array | None = None  # (n, 3) uint8
    faces: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    uv: Array | None = None  # (faces, 3, 2), from the bottom left
    images: Sequence[Array | None] = ()  # each (height, width, 3) uint8
    image_of_face: Array | int = 0  # an index into `images`, for each face or for all


def joined(path: Path, parts: Sequence[Part]) -> ScanFile:
    """The vertices are those of each part in turn."""
    if not parts:
        raise InputError(f"{path} holds no mesh and no points. Export it again.")
    if any(len(part.faces) and not 0 <= part.faces.min() <= part.faces.max() < len(part.xyz) for part in parts):
        raise InputError(f"A face of {path} names a vertex that does not exist. Export it again.")
    xyz = np.concatenate([part.xyz for part in parts])
    first_vertex = _firsts([len(part.xyz) for part in parts])
    faces = np.concatenate([part.faces + first for part, first in zip(parts, first_vertex, strict=True)])
    file = ScanFile(path, xyz, _vertex_colours(parts), faces)

    images = [image for part in parts for image in part.images]
    if not images:
        return file
    first_image = _firsts([len(part.images) for part in parts])
    chosen = [_image_of_face(part, first) for part, first in zip(parts, first_image, strict=True)]
    uv = [np.zeros((len(part.faces), 3, 2), np.float32) if part.uv is None else part.uv for part in parts]
    return painted(file, np.concatenate(uv), np.concatenate(chosen), images)


def transformed(xyz: Array, matrix: Array) -> Array:
    return xyz @ matrix[:3, :3].T + matrix[:3, 3]


def _firsts(sizes: list[int]) -> Array:
    """Where each run begins, when runs of these sizes are laid end to end."""
    return np.cumsum(sizes) - sizes


def _vertex_colours(parts: Sequence[Part]) -> Array | None:
    if all(part.rgb is None for part in parts):
        return None
    return np.concatenate([np.full(part.xyz.shape, GREY, np.uint8) if part.rgb is None else part.rgb for part in parts])


def _image_of_face(part: Part, first_image: int) -> Array:
    own = np.broadcast_to(part.image_of_face, len(part.faces))
    return np.where((own >= 0) & (own < len(part.images)), own + first_image, NO_IMAGE)
