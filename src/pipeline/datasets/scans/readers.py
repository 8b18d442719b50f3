"""The table of scan formats."""

from pathlib import Path

from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.e57 import read_e57
from pipeline.datasets.scans.gltf import read_gltf
from pipeline.datasets.scans.las import read_las
from pipeline.datasets.scans.obj import read_obj
from pipeline.datasets.scans.pcd import read_pcd
from pipeline.datasets.scans.ply import read_ply
from pipeline.datasets.scans.xyz import read_xyz
from pipeline.errors import InputError

READERS = {
    ".ply": read_ply,
    ".obj": read_obj,
    **dict.fromkeys((".glb", ".gltf"), read_gltf),
    ".pcd": read_pcd,
    **dict.fromkeys((".xyz", ".xyzrgb", ".pts", ".asc", ".csv", ".txt"), read_xyz),
    **dict.fromkeys((".las", ".laz"), read_las),
    ".e57": read_e57,
}
MESHES_AND_CLOUDS = set(READERS) - {".csv", ".txt"}  # the suffixes that mean nothing else


def parser_of(path: Path) -> str:
    """The name of the module that reads this kind of file."""
    return READERS[path.suffix.lower()].__module__


def read_scan_file(path: Path) -> ScanFile:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name a mesh or a point cloud.")
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not a mesh or a point cloud that can be read. Use one of: {' '.join(READERS)}.")
    return READERS[path.suffix.lower()](path)
