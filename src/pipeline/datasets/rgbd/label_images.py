"""Images that hold a class or an object's number in each pixel."""

from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.datasets.formats.frame_images import MAX_PHOTO_PIXELS, require_size
from pipeline.errors import InputError, reading
from pipeline.lifting.undistortion import depth_under
from pipeline.records import Array
from pipeline.records.views import View

SHAPE_TOLERANCE = 0.05  # of the photo's width over its height


def read_numbers(path: Path) -> Array:
    """(height, width). A palette image gives its indices, and not their colours."""
    with reading(path), Image.open(path) as image:
        require_size(image.size, MAX_PHOTO_PIXELS, path)
        if len(image.getbands()) > 1:
            raise InputError(
                f"{path} has {image.mode} colours, not one number for each pixel. "
                "Save the numbers as a greyscale or palette PNG of 8 or 16 bits."
            )
        return np.asarray(image).astype(np.int32)


def at_depth_pixels(numbers: Array, view: View, source: Path) -> Array:
    """Labels are drawn on the photo, unless their size shows that they were made for the depth image."""
    photo = view.color_camera
    height, width = numbers.shape
    if numbers.shape == view.depth.shape != (photo.height, photo.width):
        return numbers
    if abs(width / height / (photo.width / photo.height) - 1) > SHAPE_TOLERANCE:
        raise InputError(
            f"{source} is {width}x{height}, so it does not cover its {photo.width}x{photo.height} photo. "
            "Give it the photo's proportions, or the depth image's size."
        )
    return depth_under(view.depth_camera, photo, numbers)  # which gives 0 past the photo's edges
