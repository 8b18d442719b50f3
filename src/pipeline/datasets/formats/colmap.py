"""COLMAP's text models."""

from pathlib import Path, PurePosixPath

import numpy as np

from pipeline.datasets.formats.text import read_text
from pipeline.errors import reading
from pipeline.records import Array, Camera


def lens_camera(model: str, width: int, height: int, values: list[float]) -> Camera:
    """COLMAP puts the first pixel's centre at (0.5, 0.5)."""
    if model in ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"):
        values = [values[0], *values]
    elif model not in ("PINHOLE", "OPENCV", "OPENCV_FISHEYE"):
        raise ValueError(f"the camera model {model} is not supported")
    fx, fy, cx, cy, *distortion = [*values, 0.0, 0.0, 0.0, 0.0][:8]
    if model == "OPENCV_FISHEYE":
        return Camera(fx, fy, cx - 0.5, cy - 0.5, width, height, "fisheye", tuple(distortion))
    return Camera(
        fx, fy, cx - 0.5, cy - 0.5, width, height, "opencv" if any(distortion) else "pinhole", tuple(distortion)
    )


def read_colmap(folder: Path) -> dict[str, tuple[Array, Camera]]:
    """Each image's camera-to-world pose and camera, by its file name."""
    with reading(folder / "cameras.txt"):
        rows = [line.split() for line in _lines(folder / "cameras.txt") if line]
        cameras = {row[0]: lens_camera(row[1], int(row[2]), int(row[3]), list(map(float, row[4:]))) for row in rows}
    images = {}
    with reading(folder / "images.txt"):
        for line in _lines(folder / "images.txt"):
            if line[-1:].isalpha():  # ends in a file name; the line of 2D points that follows may be empty or absent
                _, *numbers, camera, name = line.split(maxsplit=9)
                images[PurePosixPath(name).name] = _pose(*map(float, numbers)), cameras[camera]
    return images


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if not line.startswith("#")]


def _pose(w: float, x: float, y: float, z: float, *translation: float) -> Array:
    """Invert a world-to-camera quaternion and translation."""
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * (w * cross + cross @ cross) / (w * w + x * x + y * y + z * z)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.T, -rotation.T @ translation
    return pose
