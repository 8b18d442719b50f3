"""glTF scenes. The vertices are those of each placed mesh in turn, in the scene's own frame."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.scans.base import GREY, ScanFile, eight_bit, require_within_limit, textured
from pipeline.errors import InputError, reading
from pipeline.records import Array

COMPRESSIONS = b"KHR_draco_mesh_compression", b"EXT_meshopt_compression", b"KHR_texture_basisu"


def read_gltf(path: Path) -> ScanFile:
    import trimesh  # slow to import, and only this format needs it

    with reading(path):
        data = path.read_bytes()
        required = data.partition(b'"extensionsRequired"')[2].partition(b"]")[0]
        if packed := next((name for name in COMPRESSIONS if name in required), None):
            raise InputError(f"{path} is compressed with {packed.decode()}. Export it without that compression.")
        scene: Any = trimesh.load_scene(path, process=False)
        placed = [
            (transform, scene.geometry[name]) for transform, name in map(scene.graph.get, scene.graph.nodes_geometry)
        ]
        placed = [each for each in placed if isinstance(each[1], trimesh.Trimesh | trimesh.PointCloud)]
        if not placed:
            raise ValueError("it holds no mesh and no points")
        parts = [part for _, part in placed]
        starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        require_within_limit(starts[-1], path)
        xyz = np.concatenate([trimesh.transform_points(part.vertices, transform) for transform, part in placed])
        faces = [getattr(part, "faces", np.zeros((0, 3), int)) for part in parts]
        colours = [_vertex_colours(part) for part in parts]
        rgb = [
            np.full(p.vertices.shape, GREY, np.uint8) if c is None else c for p, c in zip(parts, colours, strict=True)
        ]
        uv = np.concatenate([_coordinates(part)[own] for part, own in zip(parts, faces, strict=True)])
        images = [_image(part, has_colours=own is not None) for part, own in zip(parts, colours, strict=True)]
        return ScanFile(
            path,
            xyz,
            np.concatenate(rgb) if any(own is not None for own in colours) else None,
            np.concatenate([own + start for own, start in zip(faces, starts, strict=False)]),
            textured(uv, np.repeat(np.arange(len(parts)), list(map(len, faces))), images),
            up="y",
            metres=1.0,
        )


def _vertex_colours(part: Any) -> Array | None:
    visual = part.visual
    colours = visual.vertex_colors if visual.kind == "vertex" else getattr(visual, "vertex_attributes", {}).get("color")
    return None if colours is None or not len(colours) else eight_bit(np.asarray(colours)[:, :3])


def _coordinates(part: Any) -> Array:
    uv = getattr(part.visual, "uv", None)
    return np.zeros((len(part.vertices), 2)) if uv is None else uv


def _image(part: Any, has_colours: bool) -> Array | None:
    material = getattr(part.visual, "material", None)
    if (image := getattr(material, "baseColorTexture", None)) is not None:
        return np.asarray(image.convert("RGB"))
    factor = getattr(material, "baseColorFactor", None)
    return None if factor is None or has_colours else np.reshape(factor[:3], (1, 1, 3))
