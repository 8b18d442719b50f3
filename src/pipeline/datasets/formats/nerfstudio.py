"""The poses and cameras of a transforms.json, as nerfstudio, Instant NGP and Blender's add-ons write them."""

from typing import Any

import numpy as np

from pipeline.datasets.formats.calibration import lens_camera, unsupported
from pipeline.geometry.poses import to_opencv
from pipeline.records import Array
from pipeline.records.views import Camera, Lens

# In nerfstudio, k3 and k4 go on with the radial polynomial. Only COLMAP's FULL_OPENCV divides by k4 to k6.
LENSES: dict[str, Lens] = {
    "SIMPLE_PINHOLE": "brown",
    "PINHOLE": "brown",
    "SIMPLE_RADIAL": "brown",
    "RADIAL": "brown",
    "OPENCV": "brown",
    "FULL_OPENCV": "opencv",
    "OPENCV_FISHEYE": "fisheye",
}
DISTORTION_PARAMS = ("k1", "k2", "k3", "k4", "p1", "p2")  # the order of the list under that key


def square(matrix: list[list[float]]) -> Array:
    """(4, 4), whether or not the last row is given."""
    return np.array([*matrix[:3], [0, 0, 0, 1]], float)


def pose_of(matrix: list[list[float]]) -> Array:
    return to_opencv(square(matrix), "opengl")


def stated_size(keys: dict[str, Any]) -> tuple[int, int] | None:
    return (int(keys["w"]), int(keys["h"])) if "w" in keys and "h" in keys else None


def camera_of(keys: dict[str, Any], size: tuple[int, int]) -> Camera:
    """`keys` are a frame's own over the file's, and `size` is the width and height that they refer to."""
    model = keys.get("camera_model", "OPENCV_FISHEYE" if keys.get("is_fisheye") else "OPENCV")
    if model not in LENSES:
        raise unsupported(model)
    width, height = size
    fx = _focal_length(keys, "x", width) or _focal_length(keys, "y", height)
    if fx is None:
        raise ValueError("it gives neither fl_x nor camera_angle_x")
    fy = _focal_length(keys, "y", height) or fx
    defaults = {"cx": width / 2, "cy": height / 2}
    listed_terms = dict(zip(DISTORTION_PARAMS, keys.get("distortion_params", ()), strict=False))
    return lens_camera(LENSES[model], size, defaults | keys | listed_terms | {"fx": fx, "fy": fy})


def _focal_length(keys: dict[str, Any], axis: str, pixels: int) -> float | None:
    """In pixels. Blender gives the field of view in radians instead."""
    if f"fl_{axis}" in keys:
        return float(keys[f"fl_{axis}"])
    if f"camera_angle_{axis}" in keys:
        return float(pixels / 2 / np.tan(float(keys[f"camera_angle_{axis}"]) / 2))
    return None
