"""nerfstudio's transforms.json."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.formats.calibration import MODELS, lens_camera
from pipeline.datasets.formats.text import read_json
from pipeline.errors import reading
from pipeline.geometry.poses import to_opencv
from pipeline.records import Array
from pipeline.records.views import Camera


def read_transforms(path: Path) -> tuple[dict[str, tuple[Array, Camera]], Array | None]:
    """Each image's pose and camera by its path; and the way back to COLMAP's world, if the file has left it."""
    with reading(path):
        data = read_json(path)
        shots = {
            each["file_path"].replace("\\", "/"): (pose_of(each["transform_matrix"]), camera_of(data | each))
            for each in data["frames"]
        }
        return shots, np.linalg.inv(_square(data["applied_transform"])) if "applied_transform" in data else None


def pose_of(matrix: list[list[float]]) -> Array:
    return to_opencv(_square(matrix), "opengl")


def camera_of(keys: dict[str, Any]) -> Camera:
    if missing := [key for key in ("fl_x", "fl_y", "cx", "cy", "w", "h") if key not in keys]:
        raise ValueError(f"it lacks the intrinsics {', '.join(missing)}")
    model = keys.get("camera_model", "OPENCV")
    model = "OPENCV" if model in MODELS and model != "OPENCV_FISHEYE" else model  # the keys are OpenCV's for them all
    names = "fl_x", "fl_y", "cx", "cy", "k1", "k2", *(("p1", "p2") if model == "OPENCV" else ("k3", "k4"))
    return lens_camera(model, int(keys["w"]), int(keys["h"]), [float(keys.get(name, 0)) for name in names])


def _square(matrix: list[list[float]]) -> Array:
    return np.array([*matrix[:3], [0, 0, 0, 1]], float)
