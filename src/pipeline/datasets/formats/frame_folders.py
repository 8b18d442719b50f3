"""Folders of posed RGB-D frames, as ScanNet's exporters, OpenScene and 7-Scenes write them.

Either `color/7.jpg`, `depth/7.png` and `pose/7.txt`, or `frame-000007.color.jpg`, `.depth.png` and `.pose.txt`.
"""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.datasets.formats.calibration import (
    MAX_DEPTH_PIXELS,
    camera_from,
    photo_size,
    require_frame_count,
    require_size,
)
from pipeline.datasets.formats.text import read_matrix, read_text
from pipeline.errors import InputError, reading
from pipeline.lifting.images import to_millimetres
from pipeline.records import Array
from pipeline.records.views import Frame, View

PARTS = ("color", "depth", "pose")
FRAME_FILE = re.compile(r"(?:frame[-_])?(\d+)(?:\.(color|depth|pose))?\.(?:jpe?g|png|pgm|txt)", re.IGNORECASE)
CALIBRATION_FILES = (
    "intrinsic/intrinsic_{}.txt",
    "intrinsic_{}.txt",
    "intrinsics_{}.txt",
    "_info.txt",
    "intrinsics.txt",
    "camera-intrinsics.txt",
    "../intrinsics.txt",
)


@dataclass(frozen=True)
class _Calibration:
    color: Array
    depth: Array
    units_per_metre: float


def frame_folder_files(folder: Path) -> list[Path] | None:
    """What `read_frame_folder` reads, or None if there are no frames."""
    parts = [folder / part for part in PARTS if (folder / part).is_dir()] or sorted(folder.glob("frame[-_]*"))
    if not parts:
        return None
    return parts + sorted({path for part in PARTS[:2] if (path := _calibration_file(folder, part))})


def read_frame_folder(folder: Path) -> list[Frame]:
    """A frame that lacks its pose or depth counts as lost."""
    found: dict[int, dict[str, Path]] = {}
    for path in [*folder.iterdir(), *(path for part in PARTS for path in (folder / part).glob("*"))]:
        if match := FRAME_FILE.fullmatch(path.name):
            found.setdefault(int(match[1]), {})[(match[2] or path.parent.name).lower()] = path
    require_frame_count(len(found), folder)
    calibration, frames = _read_calibration(folder), []
    for number, paths in sorted(found.items()):
        pose = read_matrix(paths["pose"]) if set(PARTS) <= set(paths) else np.full((4, 4), np.nan)
        frames.append(Frame(str(number), pose, partial(_read_frame, str(number), pose, paths, calibration)))
    return frames


def read_depth_image(path: Path, units_per_metre: float = 1000) -> Array:
    with reading(path), Image.open(path) as image:
        require_size(image.size, MAX_DEPTH_PIXELS, path)
        if not image.mode.startswith("I"):
            raise InputError(f"{path} is not a 16-bit depth image. Export depth as 16-bit PNG in millimetres.")
        return to_millimetres(np.asarray(image).astype(np.uint16), units_per_metre)


def read_photo(path: Path) -> tuple[bytes, tuple[int, int]]:
    with reading(path):
        image = path.read_bytes()
        return image, photo_size(image, path)


def _calibration_file(folder: Path, part: str) -> Path | None:
    return next((path for name in CALIBRATION_FILES if (path := folder / name.format(part)).is_file()), None)


def _read_calibration(folder: Path) -> _Calibration:
    color, depth = (_calibration_file(folder, part) for part in PARTS[:2])
    if color is None or depth is None:
        raise InputError(f"{folder} has frames but no intrinsics. Add intrinsic_color.txt and intrinsic_depth.txt.")
    if color.name != "_info.txt":
        return _Calibration(read_matrix(color, (3, 4)), read_matrix(depth, (3, 4)), 1000)
    with reading(color):
        info = dict(re.findall(r"(\w+) *= *(.*)", read_text(color)))
        first, second = (np.array(info[f"m_calibration{k}Intrinsic"].split(), float) for k in ("Color", "Depth"))
        return _Calibration(first.reshape(4, 4), second.reshape(4, 4), float(info["m_depthShift"]))


def _read_frame(name: str, pose: Array, paths: dict[str, Path], calibration: _Calibration) -> View:
    (image, size), depth = read_photo(paths["color"]), read_depth_image(paths["depth"], calibration.units_per_metre)
    depth_camera = camera_from(calibration.depth, (depth.shape[1], depth.shape[0]), paths["depth"])
    return View(name, pose, camera_from(calibration.color, size, paths["color"]), depth_camera, image, depth)
