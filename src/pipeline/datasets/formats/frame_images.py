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
MAX_METRES = 100  # no room is deeper, and no sensor measures as few millimetres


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
    """Millimetres, from an image of whole numbers."""
    return to_millimetres(_stored_depth(path).astype(np.uint16), units_per_metre)


def read_depth_map(path: Path, units_per_metre: float | None) -> Array:
    """Millimetres, from an image or a .npy file. With no unit given, small floats are metres."""
    depth = _stored_depth(path)
    if units_per_metre is None:
        readings = depth[np.isfinite(depth) & (depth > 0)]
        in_metres = depth.dtype.kind == "f" and len(readings) > 0 and np.median(readings) < MAX_METRES
        units_per_metre = 1 if in_metres else MILLIMETRES
    return to_millimetres(depth, units_per_metre)


def _stored_depth(path: Path) -> Array:
    """(height, width), in the file's own type and unit."""
    with reading(path):
        if path.suffix.lower() == ".npy":
            depth = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
            if depth.ndim != 2 or depth.dtype.kind not in "fiu":
                raise ValueError("it is not one number for each pixel")
            require_size(depth.shape[::-1], MAX_DEPTH_PIXELS, path)
            return np.array(depth)
        with Image.open(path) as image:
            require_size(image.size, MAX_DEPTH_PIXELS, path)
            if not image.mode.startswith(("I", "F")):
                raise InputError(f"{path} is not a 16-bit depth image. Export depth as 16-bit PNG in millimetres.")
            return np.asarray(image)


def read_mask(path: Path) -> Array:
    """(height, width) bool: True where the photo may be used."""
    return white_pixels(read_grey(path))


def read_grey(path: Path) -> Array:
    with reading(path), Image.open(path) as image:
        require_size(image.size, MAX_PHOTO_PIXELS, path)
        return np.asarray(image.convert("L"))


def white_pixels(grey: Array) -> Array:
    """Of a black and white picture whose white is 1 or 255, and which compression may have blurred."""
    return grey > (0 if grey.max() <= 1 else 127)


def require_size(size: tuple[int, ...], most: int, source: object) -> None:
    if not 0 < size[0] * size[1] <= most:
        raise InputError(f"{source} is {size[0]}x{size[1]}, and the limit is {most:,} pixels. Export smaller images.")


def require_frame_count(count: int, source: object) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{source} has {count:,} frames, and the limit is {MAX_FRAMES:,}. Export every tenth.")
