"""Cameras from calibration matrices, and the limits on what they record."""

import io

from PIL import Image

from pipeline.errors import InputError
from pipeline.lifting.images import open_image
from pipeline.records import Array
from pipeline.records.views import Camera

MAX_PHOTO_PIXELS, MAX_DEPTH_PIXELS = 80_000_000, 20_000_000
MAX_FRAMES = 200_000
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


def photo_size(data: bytes, source: object) -> tuple[int, int]:
    """Width and height, after making sure that the whole file decodes."""
    size = Image.open(io.BytesIO(data)).size
    require_size(size, MAX_PHOTO_PIXELS, source)
    open_image(data, (1, 1))
    return size


def require_size(size: tuple[int, int], most: int, source: object) -> None:
    if not 0 < size[0] * size[1] <= most:
        raise InputError(f"{source} is {size[0]}x{size[1]}, and the limit is {most:,} pixels. Export smaller images.")


def require_frame_count(count: int, source: object) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{source} has {count:,} frames, and the limit is {MAX_FRAMES:,}. Export every tenth.")
