"""Frames from a file that lists photos with their poses, as COLMAP's and nerfstudio's do."""

import logging
from functools import partial
from pathlib import Path

from pipeline.datasets.formats.frame_images import read_photo, require_frame_count
from pipeline.errors import InputError, some
from pipeline.records import Array
from pipeline.records.views import Camera, Frame, Photo

log = logging.getLogger(__name__)

Shots = dict[str, tuple[Array, Camera]]


def photo_frames(listing: Path, folder: Path, shots: Shots, other_world: Array | None = None) -> list[Frame]:
    require_frame_count(len(shots), listing)
    missing = [name for name in shots if not (folder / name).is_file()]
    if len(missing) == len(shots):
        raise InputError(f"None of the {len(shots)} photos that {listing} names is in {folder}. Put them there.")
    if missing:
        log.warning("%d photos that %s names are missing, and are left out: %s", len(missing), listing, some(missing))
    present = sorted(set(shots) - set(missing))
    return [
        Frame(name, shots[name][0], partial(_photo, folder / name, shots[name][1]), other_world) for name in present
    ]


def _photo(path: Path, camera: Camera) -> Photo:
    image, (width, height) = read_photo(path)
    if abs(width / height * camera.height / camera.width - 1) > 0.02:
        raise InputError(
            f"{path} is {width}x{height}, but its camera is {camera.width}x{camera.height}. "
            "Use the photos that the poses were computed from, neither turned nor cropped."
        )
    return Photo(camera.resized(width, height), image)
