"""glTF 2 scenes, which are in metres and y-up. The vertices are those of each placed primitive in turn.

Mesh libraries drop what decides a scan's colour (normalised accessors, texture transforms, second sets of
coordinates) and open any path that the file names, so the file is read here.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.datasets.formats.paths import existing_files
from pipeline.datasets.scans.base import ScanFile, require_within_limit
from pipeline.datasets.scans.colours import linear_to_srgb
from pipeline.datasets.scans.gltf.document import Document, Tree
from pipeline.datasets.scans.gltf.materials import Material, read_materials
from pipeline.datasets.scans.parts import Part, joined, transformed
from pipeline.datasets.scans.textures import look_up
from pipeline.errors import InputError, reading
from pipeline.records import Array

COMPRESSIONS = (
    "KHR_draco_mesh_compression",
    "EXT_meshopt_compression",
    "KHR_meshopt_compression",
    "KHR_texture_basisu",
    "EXT_mesh_gpu_instancing",
)
POINTS = 0
TRIANGLES = 4
TRIANGLE_STRIP = 5
TRIANGLE_FAN = 6


@dataclass(frozen=True)
class Primitive:
    """A mesh or a cloud with one material, as one node places it."""

    stated: Tree
    node: int
    matrix: Array  # (4, 4) into the scene's frame

    @property
    def mode(self) -> int:
        return self.stated.get("mode", TRIANGLES)

    @property
    def positions(self) -> int:
        """The accessor's number."""
        return self.stated["attributes"]["POSITION"]


def read_gltf(path: Path) -> ScanFile:
    with reading(path):
        document = Document(path)
        if packed := next((name for name in document.tree.get("extensionsRequired", []) if name in COMPRESSIONS), None):
            raise InputError(f"{path} is compressed with {packed}. Export it without that compression.")
        primitives = _primitives(document)
        materials = read_materials(
            document, {each.stated["material"] for each in primitives if "material" in each.stated}
        )
        parts = [
            _part(document, each, materials.get(each.stated.get("material", -1), Material())) for each in primitives
        ]
        file = joined(path, parts)
        if file.rgb is not None:
            _colour_shared_vertices(file.rgb, primitives, parts)
        return replace(file, up="y", metres=1.0)


def gltf_companions(path: Path) -> list[Path]:
    with reading(path):
        return existing_files(Document(path).file_names(), path)


def _primitives(document: Document) -> list[Primitive]:
    """Depth first, and the last child first, which is trimesh's order. Lines are no part of a scan."""
    nodes = document.tree.get("nodes", [])
    waiting = [(root, np.eye(4)) for root in _roots(document.tree)]
    visited = set()
    primitives = []
    points = faces = 0
    while waiting:
        number, parent = waiting.pop()
        matrix = parent @ _matrix(nodes[number])
        if number not in visited:  # a node that is its own ancestor must not loop
            waiting += [(child, matrix) for child in nodes[number].get("children", [])]
        visited.add(number)
        mesh = document.tree["meshes"][nodes[number]["mesh"]] if "mesh" in nodes[number] else {}
        for stated in mesh.get("primitives", []):
            primitive = Primitive(stated, number, matrix)
            if (
                primitive.mode in (POINTS, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN)
                and "POSITION" in stated["attributes"]
            ):
                primitives.append(primitive)
                points += document.count(primitive.positions)
                faces += _corner_count(document, primitive) // (3 if primitive.mode == TRIANGLES else 1)
                require_within_limit(points, document.path, faces)
    return primitives


def _roots(tree: Tree) -> list[int]:
    if tree.get("scenes"):
        return tree["scenes"][tree.get("scene", 0)].get("nodes", [])
    children = {child for node in tree.get("nodes", []) for child in node.get("children", [])}
    return [number for number in range(len(tree.get("nodes", []))) if number not in children]


def _matrix(node: Tree) -> Array:
    from scipy.spatial.transform import Rotation  # slow to import, and listing a dataset does not need it

    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    if any(node.get("rotation", ())):
        matrix[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix()
    matrix[:3, :3] *= node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _corner_count(document: Document, primitive: Primitive) -> int:
    return 0 if primitive.mode == POINTS else document.count(primitive.stated.get("indices", primitive.positions))


def _part(document: Document, primitive: Primitive, material: Material) -> Part:
    attributes = primitive.stated["attributes"]
    count = document.count(primitive.positions)
    xyz = transformed(document.array(primitive.positions, count), primitive.matrix)
    faces = _faces(document, primitive)
    if material.image is None or material.uv_attribute not in attributes:
        return Part(xyz, _vertex_colours(document, attributes, count, material), faces)
    uv = material.placed(document.array(attributes[material.uv_attribute], count))
    if len(faces):
        return Part(xyz, None, faces, uv[faces], [material.image])
    height, width = material.image.shape[:2]
    return Part(xyz, look_up(np.nan_to_num(uv), np.array([[0, width, height]]), material.image.reshape(-1, 3)))


def _faces(document: Document, primitive: Primitive) -> Array:
    count = _corner_count(document, primitive)
    if count and "indices" in primitive.stated:
        corners = document.array(primitive.stated["indices"], count)[:, 0].astype(np.int64)
    else:
        corners = np.arange(count)
    if primitive.mode in (POINTS, TRIANGLES):
        faces = corners.reshape(-1, 3)
    else:
        faces = np.stack([corners[:-2], corners[1:-1], corners[2:]], 1)
        if primitive.mode == TRIANGLE_FAN:
            faces[:, 0] = corners[0]
        else:
            faces[1::2] = faces[1::2, ::-1]  # every other triangle of a strip is wound backwards
    is_mirrored = np.linalg.det(primitive.matrix) < 0
    return faces[:, ::-1] if is_mirrored else faces


def _vertex_colours(document: Document, attributes: Tree, count: int, material: Material) -> Array | None:
    if "COLOR_0" not in attributes:
        return None if material.factor is None else np.tile(linear_to_srgb(material.factor), (count, 1))
    linear = document.array(attributes["COLOR_0"], count)[:, :3]
    if linear.dtype.kind != "f":  # integer colours are always normalised, though not every exporter says so
        linear = linear / np.iinfo(linear.dtype).max
    return linear_to_srgb(linear if material.factor is None else linear * material.factor)


def _colour_shared_vertices(rgb: Array, primitives: list[Primitive], parts: list[Part]) -> None:
    """Primitives may share one array of vertices, of which each has a copy. Unused copies take the used colour."""
    copies = defaultdict(list)
    first = 0
    for primitive, part in zip(primitives, parts, strict=True):
        if len(part.faces):
            copies[primitive.node, primitive.positions].append((rgb[first : first + len(part.xyz)], part.faces))
        first += len(part.xyz)
    for sharing in (each for each in copies.values() if len(each) > 1):
        merged = sharing[0][0].copy()
        for colours, faces in sharing:
            merged[faces] = colours[faces]
        for colours, faces in sharing:
            used = colours[faces]
            colours[:] = merged
            colours[faces] = used
