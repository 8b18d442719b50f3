"""COLMAP's models, as text or binary."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.formats.binary import unpack
from pipeline.datasets.formats.text import read_text
from pipeline.errors import reading
from pipeline.records import Array
from pipeline.records.views import Camera

# By their numbers in a binary model, with how many parameters each has.
MODELS = {"SIMPLE_PINHOLE": 3, "PINHOLE": 4, "SIMPLE_RADIAL": 4, "RADIAL": 5, "OPENCV": 8, "OPENCV_FISHEYE": 8}
UNSUPPORTED = "the camera model {} is not supported; undistort the images with COLMAP's image_undistorter"


def lens_camera(model: str, width: int, height: int, values: list[float]) -> Camera:
    """COLMAP puts the first pixel's centre at (0.5, 0.5)."""
    if model not in MODELS:
        raise ValueError(UNSUPPORTED.format(model))
    if model in ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"):
        values = [values[0], *values]
    fx, fy, cx, cy, *distortion = [*values, 0.0, 0.0, 0.0, 0.0][:8]
    if not (min(fx, fy, width, height) > 0 and np.isfinite(values).all()):
        raise ValueError("a camera's focal length or size is not positive")
    lens: Any = "fisheye" if model == "OPENCV_FISHEYE" else "opencv" if any(distortion) else "pinhole"
    return Camera(fx, fy, cx - 0.5, cy - 0.5, width, height, lens, tuple(distortion))


def colmap_files(folder: Path) -> list[Path]:
    """The cameras and the images of the model in `folder`, or nothing."""
    pairs = ([folder / f"cameras{suffix}", folder / f"images{suffix}"] for suffix in (".txt", ".bin"))
    return next((pair for pair in pairs if all(map(Path.is_file, pair))), [])


def read_colmap(folder: Path) -> dict[str, tuple[Array, Camera]]:
    """Each image's camera-to-world pose and camera, by its path."""
    camera_file, image_file = colmap_files(folder)
    is_text = camera_file.suffix == ".txt"
    with reading(camera_file):
        cameras = dict((_text_cameras if is_text else _binary_cameras)(camera_file))
    with reading(image_file):
        images = (_text_images if is_text else _binary_images)(image_file)
        return {name.replace("\\", "/"): (_pose(*numbers), cameras[camera]) for name, numbers, camera in images}


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip() and not line.startswith("#")]


def _text_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    for number, model, width, height, *values in map(str.split, _lines(path)):
        yield int(number), lens_camera(model.upper(), int(width), int(height), list(map(float, values)))


def _text_images(path: Path) -> Iterator[tuple[str, list[float], int]]:
    for line in _lines(path):
        if line[-1].isalpha():  # ends in a file name; the line of 2D points that follows may be empty or absent
            _, *numbers, camera, name = line.split(maxsplit=9)
            yield name, list(map(float, numbers)), int(camera)


def _binary_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    with path.open("rb") as file:
        for _ in range(*unpack(file, "<Q")):
            number, kind, width, height = unpack(file, "<2I2Q")
            if kind >= len(MODELS):
                raise ValueError(UNSUPPORTED.format(kind))
            model = list(MODELS)[kind]
            yield number, lens_camera(model, width, height, list(unpack(file, f"<{MODELS[model]}d")))


def _binary_images(path: Path) -> Iterator[tuple[str, list[float], int]]:
    with path.open("rb") as file:
        for _ in range(*unpack(file, "<Q")):
            _, *numbers, camera = unpack(file, "<I7dI")
            name = b"".join(iter(lambda: unpack(file, "c")[0], b"\0"))
            file.seek(24 * unpack(file, "<Q")[0], io.SEEK_CUR)  # its 2D points
            yield name.decode(), numbers, camera


def _pose(w: float, x: float, y: float, z: float, *translation: float) -> Array:
    """Invert a world-to-camera quaternion and translation."""
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * (w * cross + cross @ cross) / (w * w + x * x + y * y + z * z)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.T, -rotation.T @ translation
    return pose
