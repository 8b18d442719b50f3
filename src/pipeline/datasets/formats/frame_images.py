"""A frame's photo, depth map and mask, and the limits on their size."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.errors import InputError, reading
from pipeline.lifting.images import open_image, to_millimetres
from pipeline.records import Array
from pipeline.records.views import MILLIMETRES

MAX_PHOTO_PIXELS = 80_000_000
MAX_DEPTH_PIXELS = 20_000_000
MAX_FRAMES = 200_000


def read_photo(path: Path) -> tuple[bytes, tuple[int, int]]:
    """The file's bytes, and its width and height."""
    with reading(path):
        image = path.read_bytes()
        return image, photo_size(image, path)


def photo_size(data: bytes, source: object) -> tuple[int, int]:
    """Width and height, after making sure that the whole file decodes."""
    size = Image.open(io.BytesIO(data)).size
    require_size(size, MAX_PHOTO_PIXELS, source)
    open_image(data, (1, 1))
    return size


def read_depth_image(path: Path, units_per_metre: float = MILLIMETRES) -> Array:
    with reading(path), Image.open(path) as image:
        require_size(image.size, MAX_DEPTH_PIXELS, path)
        if not image.mode.startswith("I"):
            raise InputError(f"{path} is not a 16-bit depth image. Export depth as 16-bit PNG in millimetres.")
        return to_millimetres(np.asarray(image).astype(np.uint16), units_per_metre)


def require_size(size: tuple[int, ...], most: int, source: object) -> None:
    if not 0 < size[0] * size[1] <= most:
        raise InputError(f"{source} is {size[0]}x{size[1]}, and the limit is {most:,} pixels. Export smaller images.")


def require_frame_count(count: int, source: object) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{source} has {count:,} frames, and the limit is {MAX_FRAMES:,}. Export every tenth.")
