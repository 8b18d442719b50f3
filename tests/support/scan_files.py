"""Writers for glTF, PCD, LAS and E57 scans, made from the formats' descriptions, and small scans to put in them."""

import json
import struct

import numpy as np

from pipeline.geometry.surface import sample_surface
from support.files import image_file, write

XYZ = np.array([[0.5, 0, 0], [1, 0, 0.25], [1, 1.5, 0], [0, 1, 0], [-5, 5, 5]])
RGB = np.uint8([[200, 180, 160], [20, 30, 40], [90, 80, 70], [9, 9, 9], [250, 240, 255]])
CORNER_COLOURS = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0]]  # top left and right, bottom left and right
QUARTERS = np.uint8(CORNER_COLOURS).reshape(2, 2, 3).repeat(8, 0).repeat(8, 1)
SQUARE = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
SQUARE_FACES = np.uint16([[0, 1, 2], [0, 2, 3]])
SQUARE_GLTF_UV = np.float32([[0, 1], [1, 1], [1, 0], [0, 0]])  # from the top left
SQUARE_OBJ = "".join(f"v {x} {y} {z}\nvt {x} {y}\n" for x, y, z in SQUARE) + "f 1/1 2/2 3/3\nf 1/1 3/3 4/4\n"
COMPONENT_TYPES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}


def colours_by_corner(file):
    """Of the unit square's surface, in the order of CORNER_COLOURS."""
    xyz, rgb, _ = sample_surface(file.as_stored(), 0.02, np.random.default_rng(0))
    nearest = [np.linalg.norm(xyz - (x, y, 0), axis=1).argmin() for y in (0.75, 0.25) for x in (0.25, 0.75)]
    return rgb[nearest].tolist()


class Gltf:
    def __init__(self):
        self.tree = {"asset": {"version": "2.0"}, "scenes": [{"nodes": []}]}
        self.data = b""

    def add(self, kind, entry):
        self.tree.setdefault(kind, []).append(entry)
        return len(self.tree[kind]) - 1

    def view(self, data):
        entry = {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data)}
        self.data += data + bytes(-len(data) % 4)
        return self.add("bufferViews", entry)

    def accessor(self, values, **more):
        """Rows are padded to a multiple of four bytes, as vertex attributes must be."""
        entry = {"componentType": COMPONENT_TYPES[values.dtype.str[1:]], "count": len(values), "type": "SCALAR"}
        if values.ndim == 1:
            return self.add("accessors", entry | {"bufferView": self.view(values.tobytes())})
        rows = np.ascontiguousarray(values).view(np.uint8)
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)])
        view = self.view(rows.tobytes())
        self.tree["bufferViews"][view]["byteStride"] = rows.shape[1]
        return self.add("accessors", entry | {"bufferView": view, "type": f"VEC{values.shape[1]}"} | more)

    def textured(self, image, factor=None, **info):
        """A material. `image` is pixels or a URI."""
        embedded = not isinstance(image, str)
        entry = {"bufferView": self.view(image_file(image, "PNG"))} if embedded else {"uri": image}
        texture = self.add("textures", {"source": self.add("images", entry)})
        colour = {"baseColorTexture": {"index": texture} | info} | ({"baseColorFactor": factor} if factor else {})
        return self.add("materials", {"pbrMetallicRoughness": colour})

    def plain(self, factor):
        return self.add("materials", {"pbrMetallicRoughness": {"baseColorFactor": factor}})

    def primitive(self, material=None, faces=None, mode=4, **attributes):
        """Attributes are arrays or the numbers of accessors."""
        numbers = {name: each if isinstance(each, int) else self.accessor(each) for name, each in attributes.items()}
        entry = {"attributes": numbers, "mode": mode}
        entry |= {} if faces is None else {"indices": self.accessor(faces.ravel())}
        return entry | ({} if material is None else {"material": material})

    def place(self, node):
        self.tree["scenes"][0]["nodes"].append(self.add("nodes", node))

    def add_mesh(self, *primitives, **node):
        self.place({"mesh": self.add("meshes", {"primitives": list(primitives)})} | node)

    def add_square(self, material=None, **attributes):
        usual = {"POSITION": SQUARE, "TEXCOORD_0": SQUARE_GLTF_UV}
        self.add_mesh(self.primitive(material, SQUARE_FACES, **usual | attributes))

    def write(self, path, uri=None):
        buffer = {"byteLength": len(self.data)}
        if path.suffix == ".gltf":
            write(path.with_suffix(".bin"), self.data)
            return write(path, self.tree | {"buffers": [buffer | {"uri": uri or f"{path.stem}.bin"}]})
        text = json.dumps(self.tree | {"buffers": [buffer]}).encode()
        text += b" " * (-len(text) % 4)
        chunks = (
            struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self.data), b"BIN") + self.data
        )
        return write(path, struct.pack("<4s2I", b"glTF", 2, 12 + len(chunks)) + chunks)


def write_pcd(path, xyz, **extra):
    columns = dict(zip("xyz", np.float32(xyz).T, strict=True)) | extra
    header = {
        "VERSION": [0.7],
        "FIELDS": list(columns),
        "SIZE": [values.itemsize for values in columns.values()],
        "TYPE": [values.dtype.kind.upper() for values in columns.values()],
        "COUNT": [1] * len(columns),
        "WIDTH": [len(xyz)],
        "HEIGHT": [1],
        "POINTS": [len(xyz)],
        "DATA": ["binary"],
    }
    text = "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in header.items())
    return write(path, text.encode() + np.rec.fromarrays(list(columns.values())).tobytes())


def write_las(path, xyz, wkt=None, geo_keys=None, **fields):
    import laspy

    cloud = laspy.create(point_format=2)
    cloud.header.scales = [1e-4] * 3
    cloud.x, cloud.y, cloud.z = xyz.T
    for name, values in fields.items():
        cloud[name] = values
    if wkt:
        cloud.vlrs.append(laspy.VLR("LASF_Projection", 2112, record_data=f"{wkt}\0".encode()))
    if geo_keys:
        rows = [(1, 1, 0, len(geo_keys)), *((key, 0, 1, value) for key, value in geo_keys.items())]
        cloud.vlrs.append(laspy.VLR("LASF_Projection", 34735, record_data=np.array(rows, "<u2").tobytes()))
    path.parent.mkdir(parents=True, exist_ok=True)
    cloud.write(path)
    return path


def write_e57(path, *stations):
    """A station is a dict. `points` has its fields by name, and the rest are structures of numbers, in their order."""
    import pye57
    from pye57 import libe57

    def node_of(value):
        if not isinstance(value, dict):
            return libe57.FloatNode(file, float(value))
        structure = libe57.StructureNode(file)
        for name, child in value.items():
            structure.set(name, node_of(child))
        return structure

    with pye57.E57(str(path), "w") as writer:
        file = writer.image_file
        for station in stations:
            fields = {name: np.array(values, float) for name, values in station["points"].items()}
            prototype = node_of(dict.fromkeys(fields, 0))
            points = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
            scan = node_of({name: value for name, value in station.items() if name != "points"})
            scan.set("points", points)
            writer.data3d.append(scan)
            buffers = libe57.VectorSourceDestBuffer()
            for name, values in fields.items():
                buffers.append(libe57.SourceDestBuffer(file, name, values, len(values), True, True))
            rows = points.writer(buffers)
            rows.write(len(values))
            rows.close()
    return path
