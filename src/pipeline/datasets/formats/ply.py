"""PLY meshes and clouds. Labels are tied to vertex order, so nothing is merged, dropped or reordered."""

from pathlib import Path

import numpy as np

from pipeline.errors import InputError, reading
from pipeline.records import Array, Scan

FAR = 1000.0  # metres from the origin, past which float32 loses tenths of a millimetre
GREY = 128


def read_ply(path: Path) -> tuple[Scan, dict[str, Array]]:
    """The scan, and every vertex property by its lower-case name."""
    from trimesh.exchange.ply import load_ply  # slow to import, and listing a dataset does not need it
    from trimesh.geometry import triangulate_quads

    with reading(path), path.open("rb") as file:
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
        elements = loaded["metadata"]["_ply_raw"]
        data, count = elements["vertex"].get("data"), elements["vertex"]["length"]
        if not count:
            raise ValueError("it has no vertices")
        properties = {name.lower(): np.asarray(data[name]).reshape(-1) for name in elements["vertex"]["properties"]}
        faces = np.asarray(triangulate_quads(loaded.get("faces", [])), np.int64).reshape(-1, 3)
        if len(properties["x"]) != count or len(faces) < elements.get("face", {}).get("length", 0):
            raise ValueError("it ends early")
        if len(faces) and not 0 <= faces.min() <= faces.max() < count:
            raise ValueError("a face names a vertex that does not exist")
        xyz = np.stack([properties[axis] for axis in "xyz"], 1)
    return make_scan(xyz, _colours(properties, count), faces, path), properties


def make_scan(xyz: Array, rgb: Array, faces: Array, source: Path) -> Scan:
    if bad := int((~np.isfinite(xyz).all(1)).sum()):
        raise InputError(f"{source} has {bad} points whose coordinates are not finite. Remove them.")
    origin = np.zeros(3) if np.abs(xyz).max() < FAR else np.median(xyz, 0).astype(np.float64).round()
    return Scan((xyz - origin).astype(np.float32), rgb, faces.astype(np.int32), origin)


def _colours(properties: dict[str, Array], count: int) -> Array:
    for names in ("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"):
        if all(name in properties for name in names):
            rgb = np.nan_to_num(np.stack([properties[name] for name in names], 1))
            full = 1 if rgb.dtype.kind == "f" and rgb.max() <= 1 else 255 if rgb.max() <= 255 else 65535
            return (rgb * (255 / full)).round().clip(0, 255).astype(np.uint8)
    return np.full((count, 3), GREY, np.uint8)
