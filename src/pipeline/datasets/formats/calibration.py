"""Cameras from calibration matrices."""

from pipeline.errors import InputError
from pipeline.records import Array, Camera

MAX_IMAGE_SIDE = 16384
MAX_OFF_CENTRE = 0.1  # of the image's size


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
