"""Cameras from calibration matrices and from COLMAP's lens models."""

from typing import Any

import numpy as np

from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.views import Camera

MAX_OFF_CENTRE = 0.1  # of the image's size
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


def camera_from(matrix: Array, size: tuple[int, int], source: object) -> Camera:
    """Refuses a matrix made for another image size, which exporters leave behind when they resize."""
    fx, fy, cx, cy = (float(matrix[place]) for place in ((0, 0), (1, 1), (0, 2), (1, 2)))
    centred = all(abs(centre / side - 0.5) <= MAX_OFF_CENTRE for centre, side in zip((cx, cy), size, strict=True))
    if not (centred and 0 < fx < 1e6 and 0 < fy < 1e6):
        raise InputError(
            f"The intrinsics of {source} (focal length {fx:.0f}, centre {cx:.0f}, {cy:.0f}) do not fit its "
            f"{size[0]}x{size[1]} image. If the images were resized, scale the intrinsics by the same factors."
        )
    return Camera(fx, fy, cx, cy, *size)
