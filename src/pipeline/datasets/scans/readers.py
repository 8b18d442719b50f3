"""The table of scan formats. A new format is a module, and a line here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.e57 import read_e57
from pipeline.datasets.scans.gltf import gltf_companions, read_gltf
from pipeline.datasets.scans.las import las_properties, read_las
from pipeline.datasets.scans.obj import obj_companions, read_obj
from pipeline.datasets.scans.pcd import pcd_properties, read_pcd
from pipeline.datasets.scans.ply import ply_companions, ply_properties, read_ply
from pipeline.datasets.scans.xyz import holds_points, read_xyz, xyz_properties
from pipeline.errors import InputError


@dataclass(frozen=True)
class ScanFormat:
    """All but `read` are quick, since listing a dataset calls them."""

    read: Callable[[Path], ScanFile]
    properties: Callable[[Path], list[str]] | None = None  # the vertices'; None for a format that cannot hold labels
    companions: Callable[[Path], list[Path]] | None = None  # the textures, materials and buffers that exist
    is_scan: Callable[[Path], bool] | None = None  # for a suffix that other files have too


READERS = {
    ".ply": ScanFormat(read_ply, ply_properties, ply_companions),
    ".obj": ScanFormat(read_obj, companions=obj_companions),
    **dict.fromkeys((".glb", ".gltf"), ScanFormat(read_gltf, companions=gltf_companions)),
    ".pcd": ScanFormat(read_pcd, pcd_properties),
    **dict.fromkeys((".xyz", ".xyzrgb", ".pts", ".asc"), ScanFormat(read_xyz, xyz_properties)),
    **dict.fromkeys((".csv", ".tsv", ".txt"), ScanFormat(read_xyz, xyz_properties, is_scan=holds_points)),
    **dict.fromkeys((".las", ".laz"), ScanFormat(read_las, las_properties)),
    ".e57": ScanFormat(read_e57),
}
MESHES_AND_CLOUDS = {suffix for suffix, entry in READERS.items() if entry.is_scan is None}


def format_of(path: Path) -> ScanFormat:
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not a mesh or a point cloud that can be read. Use one of: {' '.join(READERS)}.")
    return READERS[path.suffix.lower()]


def parser_of(path: Path) -> str:
    """The name of the module that reads this kind of file."""
    return format_of(path).read.__module__


def read_scan_file(path: Path) -> ScanFile:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name a mesh or a point cloud.")
    return format_of(path).read(path)
