"""Colour images as the bytes of a file, and depth maps as millimetres."""

import io

import numpy as np
from PIL import Image

from pipeline.records import Array
from pipeline.records.views import MILLIMETRES

JPEG_QUALITY = 92
SATURATED = 65535  # the largest 16-bit depth


def open_image(data: bytes, at_least: tuple[int, int] | None = None) -> Image.Image:
    """Decode to RGB. With `at_least`, a JPEG is decoded at the smallest scale that still has that size."""
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", at_least)
    return image.convert("RGB")


def resized_pixels(data: bytes, size: tuple[int, int]) -> Array:
    """Stretched to `size`. A crop would break the mapping from points to pixels."""
    return np.asarray(open_image(data, size).resize(size, Image.Resampling.BICUBIC))


def to_jpeg(rgb: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()


def to_millimetres(depth: Array, units_per_metre: float = 1.0) -> Array:
    """uint16, with 0 for no reading. Sensors also use 65535, NaN and infinity for that."""
    if depth.dtype == np.uint16:
        depth = depth * (depth != SATURATED)
        if units_per_metre == MILLIMETRES:
            return depth
    scaled = np.rint(depth * np.float32(MILLIMETRES / units_per_metre))
    return np.where((scaled > 0) & (scaled < SATURATED), scaled, 0).astype(np.uint16)
