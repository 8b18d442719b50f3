"""Images, depth maps and masks as a pinhole camera would have taken them."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter

from pipeline.geometry.poses import rays_of
from pipeline.lifting.visibility import through_lens
from pipeline.records import Array
from pipeline.records.views import Camera

MAX_WIDTH = 800  # pixels across a ray-cast or undistorted depth map
MAX_TANGENT = 2.5  # of its half angle, as a fisheye can reach 90 degrees


def pinhole_over(camera: Camera) -> Camera:
    """A pinhole camera that sees what `camera` does."""
    pinhole = camera.undistorted()
    if camera.lens == "fisheye":
        half_angle = min(camera.width / 2 / camera.fx, np.arctan(MAX_TANGENT))
        wider = float(np.tan(half_angle) * camera.fx / (camera.width / 2))
        pinhole = replace(pinhole, fx=camera.fx / wider, fy=camera.fy / wider)
    width = min(MAX_WIDTH, camera.width)
    return pinhole.resized(width, round(camera.height * width / camera.width))


def pixels_under(pinhole: Camera, camera: Camera, image: Array) -> Array:
    """An image of any size through `camera`, as `pinhole` in the same place would have taken it. Edges repeat."""
    return _sample(pinhole, camera, image)[0]


def depth_under(pinhole: Camera, camera: Camera, depth: Array) -> Array:
    """The same for a depth map, which has no reading past its edges."""
    sampled, inside = _sample(pinhole, camera, depth)
    return sampled * inside


def usable_under(pinhole: Camera, camera: Camera, usable: Array) -> Array:
    """The same for a mask. A pixel of `pinhole` is usable only if all that it covers is."""
    if usable.all():
        return np.ones((pinhole.height, pinhole.width), bool)
    shape = camera.height * pinhole.fy / camera.fy, camera.width * pinhole.fx / camera.fx
    for axis, size in enumerate(shape):  # shrink the mask to cells as large as the pinhole's pixels
        cells = np.clip(round(size), 1, usable.shape[axis])
        usable = np.logical_and.reduceat(usable, np.arange(cells) * usable.shape[axis] // cells, axis)
    eroded = Image.fromarray(usable.astype(np.uint8)).filter(ImageFilter.MinFilter(3))  # a pixel straddles cells
    return pixels_under(pinhole, camera, np.asarray(eroded, bool))


def _sample(pinhole: Camera, camera: Camera, image: Array) -> tuple[Array, Array]:
    """The nearest pixel to each ray of `pinhole`, and whether the ray meets the image at all."""
    height, width = image.shape[:2]
    x, y, _ = rays_of(pinhole).reshape(-1, 3).T
    pixels = through_lens(camera.resized(width, height), x, y).round().astype(int)
    column, row = pixels.T.reshape(2, pinhole.height, pinhole.width)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    return image[row.clip(0, height - 1), column.clip(0, width - 1)], inside
