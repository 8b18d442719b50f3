"""Cameras from calibration matrices, and from the lens models that COLMAP and nerfstudio name."""

from collections.abc import Mapping

import numpy as np

from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.views import Camera, Lens

MAX_OFF_CENTRE = 0.1  # of the image's size
MAX_FOCAL_LENGTH = 1e6  # pixels
LENS_TERMS: dict[Lens, tuple[str, ...]] = {
    "opencv": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    "brown": ("k1", "k2", "p1", "p2", "k3", "k4"),
    "fisheye": ("k1", "k2", "k3", "k4"),
}


def camera_from(matrix: Array, size: tuple[int, int], source: object) -> Camera:
    fx, fy = float(matrix[0, 0]), float(matrix[1, 1])
    cx, cy = float(matrix[0, 2]), float(matrix[1, 2])
    camera = Camera(fx, fy, cx, cy, *size)
    require_fit(camera, source)
    return camera


def require_fit(camera: Camera, source: object) -> None:
    """Refuses intrinsics made for another image size, which exporters leave behind when they resize."""
    offsets = camera.cx / camera.width - 0.5, camera.cy / camera.height - 0.5
    is_centred = all(abs(offset) <= MAX_OFF_CENTRE for offset in offsets)
    if not (is_centred and 0 < camera.fx < MAX_FOCAL_LENGTH and 0 < camera.fy < MAX_FOCAL_LENGTH):
        raise InputError(
            f"The intrinsics of {source} (focal length {camera.fx:.0f}, centre {camera.cx:.0f}, {camera.cy:.0f}) do "
            f"not fit its {camera.width}x{camera.height} image. If the images were resized, scale the intrinsics by "
            "the same factors."
        )


def lens_camera(lens: Lens, size: tuple[int, int], values: Mapping[str, float]) -> Camera:
    """`values` has fx, fy, cx, cy and any of the lens's terms. They put the first pixel's centre at (0.5, 0.5)."""
    fx, fy, cx, cy = (float(values[name]) for name in ("fx", "fy", "cx", "cy"))
    terms = tuple(float(values.get(name, 0)) for name in LENS_TERMS[lens])
    if not (min(fx, fy, *size) > 0 and np.isfinite([fx, fy, cx, cy, *terms]).all()):
        raise ValueError("a camera's intrinsics are not finite, or its focal length or size is not positive")
    if lens != "fisheye" and not any(terms[4:]):  # the other lenses differ only in their higher terms
        lens = "opencv" if any(terms) else "pinhole"
        terms = terms[:4]
    return Camera(fx, fy, cx - 0.5, cy - 0.5, *size, lens, terms)


def unsupported(model: object) -> ValueError:
    return ValueError(f"the camera model {model} is not supported; undistort with COLMAP's image_undistorter")
