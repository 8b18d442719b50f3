"""Open3D and trimesh geometry as a scan. Neither library is imported here: their objects are known by their classes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.scans.base import ScanFile, require_within_limit
from pipeline.datasets.scans.colours import eight_bit
from pipeline.datasets.scans.parts import Part, joined, transformed
from pipeline.datasets.scans.textures import pixels_of
from pipeline.errors import InputError, reading
from pipeline.records import Array

Images = dict[int, Array]  # decoded textures by the identity of their PIL image, which a scene's meshes may share


def scan_file_of(geometry: object) -> ScanFile:
    """The vertices keep their order; those of a trimesh Scene are each placed geometry's in turn. All is copied."""
    library, kind = _class_of(geometry)
    name = Path(f"{library} {kind}")
    with reading(f"the {name}", "Check its arrays."):
        if library == "trimesh":
            parts = _trimesh_scene(geometry) if kind == "Scene" else [_trimesh_part(geometry, {})]
        elif hasattr(geometry, "device"):
            parts = [_tensor_cloud(geometry) if kind == "PointCloud" else _tensor_mesh(geometry)]
        else:
            parts = [_legacy_cloud(geometry) if kind == "PointCloud" else _legacy_mesh(geometry)]
        if not any(len(part.xyz) for part in parts):
            raise InputError(f"The {name} has no points. Check that it was loaded.")
        if any(part.rgb is not None and part.rgb.shape != part.xyz.shape for part in parts):
            raise ValueError("it does not have one colour for each point")
        require_within_limit(sum(len(part.xyz) for part in parts), name)
        return joined(name, parts)


def _class_of(geometry: object) -> tuple[str, str]:
    known = {
        "open3d": ("Open3D", ("PointCloud", "TriangleMesh")),
        "trimesh": ("trimesh", ("Trimesh", "PointCloud", "Scene")),
    }
    for each in type(geometry).__mro__:
        library, kinds = known.get(each.__module__.partition(".")[0], ("", ()))
        if each.__name__ in kinds:
            return library, each.__name__
    raise InputError(
        f"A scan cannot be of type {type(geometry).__name__}. Give a path, an Open3D PointCloud or TriangleMesh, "
        "or a trimesh Trimesh, PointCloud or Scene."
    )


def _colours(values: Any) -> Array | None:
    """Without alpha. Open3D's colours should be fractions, but users often assign them out of 255."""
    return None if values is None or not len(values) else eight_bit(np.asarray(values)[:, :3])


def _coloured_faces(part: Part, rgb: Array) -> Part:
    """Each face gets the centre of a pixel of its own, in a square image."""
    side = math.isqrt(len(rgb)) + 1
    row, column = np.divmod(np.arange(len(rgb)), side)
    centre = np.stack([column + 0.5, side - row - 0.5], 1) / side
    return replace(part, uv=centre[:, None].repeat(3, 1), images=[np.resize(rgb, (side, side, 3))])


def _open3d_image(pixels: Array) -> Array:
    pixels = np.atleast_3d(pixels)
    return eight_bit(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2))


def _legacy_cloud(cloud: Any) -> Part:
    return Part(np.asarray(cloud.points), _colours(cloud.colors))


def _legacy_mesh(mesh: Any) -> Part:
    part = Part(np.asarray(mesh.vertices), _colours(mesh.vertex_colors), np.asarray(mesh.triangles))
    if not mesh.has_triangle_uvs():
        return part
    # Legacy meshes keep their textures bottom row first.
    images = [None if image.is_empty() else _open3d_image(np.asarray(image))[::-1] for image in mesh.textures]
    chosen = np.asarray(mesh.triangle_material_ids) if mesh.has_triangle_material_ids() else 0
    return replace(part, uv=np.asarray(mesh.triangle_uvs).reshape(-1, 3, 2), images=images, image_of_face=chosen)


def _tensor(attributes: Any, name: str) -> Array | None:
    return attributes[name].cpu().numpy() if name in attributes else None


def _tensor_points(attributes: Any) -> Part:
    xyz = _tensor(attributes, "positions")
    return Part(np.zeros((0, 3)) if xyz is None else xyz, _colours(_tensor(attributes, "colors")))


def _tensor_cloud(cloud: Any) -> Part:
    return _tensor_points(cloud.point)


def _tensor_mesh(mesh: Any) -> Part:
    part = _tensor_points(mesh.vertex)
    faces = _tensor(mesh.triangle, "indices")
    if faces is None:
        return part
    part = replace(part, faces=faces)
    uv = _tensor(mesh.triangle, "texture_uvs")
    if uv is None and (vertex_uv := _tensor(mesh.vertex, "texture_uvs")) is not None:
        uv = vertex_uv[faces]
    if uv is not None and "albedo" in mesh.material.texture_maps:
        pixels = mesh.material.texture_maps["albedo"].as_tensor().cpu().numpy()
        return replace(part, uv=uv, images=[_open3d_image(pixels)])
    face_colours = _colours(_tensor(mesh.triangle, "colors"))
    return part if face_colours is None or part.rgb is not None else _coloured_faces(part, face_colours)


def _trimesh_scene(scene: Any) -> list[Part]:
    parts = []
    images: Images = {}
    for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry):
        geometry = scene.geometry[name]
        if hasattr(geometry, "vertices") and not hasattr(geometry, "entities"):  # neither voxels nor lines
            part = _trimesh_part(geometry, images)
            parts.append(replace(part, xyz=transformed(part.xyz, matrix)))
    return parts


def _trimesh_part(geometry: Any, images: Images) -> Part:
    faces = np.asarray(getattr(geometry, "faces", ()), np.int64).reshape(-1, 3)
    part = Part(np.asarray(geometry.vertices), None, faces)
    visual = geometry.visual
    if visual.kind == "vertex":
        return replace(part, rgb=_colours(visual.vertex_colors))
    if visual.kind == "face":
        return _coloured_faces(part, np.asarray(visual.face_colors)[:, :3])
    if visual.kind != "texture":
        return part
    part = replace(part, rgb=_colours(visual.vertex_attributes.get("color")))
    materials = getattr(visual.material, "materials", [visual.material])
    return replace(
        part,
        uv=None if visual.uv is None else np.asarray(visual.uv)[faces][..., :2],
        images=[_trimesh_image(material, visual.uv is not None, part, images) for material in materials],
        image_of_face=0 if visual.face_materials is None else np.asarray(visual.face_materials),
    )


def _trimesh_image(material: Any, has_uv: bool, part: Part, images: Images) -> Array | None:
    """The material's texture, or else its colour as one pixel, which does not hide the vertices' own."""
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and has_uv:
        if id(image) not in images:
            images[id(image)] = pixels_of(image)
        return images[id(image)]
    return None if part.rgb is not None else np.asarray(material.main_color, np.uint8)[:3].reshape(1, 1, 3)
