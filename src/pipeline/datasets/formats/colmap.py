"""COLMAP's models, as text or binary."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pipeline.datasets.formats.binary import unpack
from pipeline.datasets.formats.calibration import MODELS, UNSUPPORTED, lens_camera
from pipeline.datasets.formats.text import read_text
from pipeline.errors import reading
from pipeline.records import Array
from pipeline.records.views import Camera


def colmap_files(folder: Path) -> list[Path]:
    """The cameras and the images of the model in `folder`, or nothing."""
    pairs = ([folder / f"cameras{suffix}", folder / f"images{suffix}"] for suffix in (".txt", ".bin"))
    return next((pair for pair in pairs if all(map(Path.is_file, pair))), [])


def read_colmap(folder: Path) -> dict[str, tuple[Array, Camera]]:
    """Each image's camera-to-world pose and camera, by its path."""
    camera_file, image_file = colmap_files(folder)
    is_text = camera_file.suffix == ".txt"
    with reading(camera_file):
        cameras = dict((_text_cameras if is_text else _binary_cameras)(camera_file))
    with reading(image_file):
        images = (_text_images if is_text else _binary_images)(image_file)
        return {name.replace("\\", "/"): (_pose(*numbers), cameras[camera]) for name, numbers, camera in images}


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip() and not line.startswith("#")]


def _text_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    for number, model, width, height, *values in map(str.split, _lines(path)):
        yield int(number), lens_camera(model.upper(), int(width), int(height), list(map(float, values)))


def _text_images(path: Path) -> Iterator[tuple[str, list[float], int]]:
    for line in _lines(path):
        if line[-1].isalpha():  # ends in a file name; the line of 2D points that follows may be empty or absent
            _, *numbers, camera, name = line.split(maxsplit=9)
            yield name, list(map(float, numbers)), int(camera)


def _binary_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    with path.open("rb") as file:
        for _ in range(*unpack(file, "<Q")):
            number, kind, width, height = unpack(file, "<2I2Q")
            if kind >= len(MODELS):
                raise ValueError(UNSUPPORTED.format(kind))
            model = list(MODELS)[kind]
            yield number, lens_camera(model, width, height, list(unpack(file, f"<{MODELS[model]}d")))


def _binary_images(path: Path) -> Iterator[tuple[str, list[float], int]]:
    with path.open("rb") as file:
        for _ in range(*unpack(file, "<Q")):
            _, *numbers, camera = unpack(file, "<I7dI")
            name = b"".join(iter(lambda: unpack(file, "c")[0], b"\0"))
            file.seek(24 * unpack(file, "<Q")[0], io.SEEK_CUR)  # its 2D points
            yield name.decode(), numbers, camera


def _pose(w: float, x: float, y: float, z: float, *translation: float) -> Array:
    """Invert a world-to-camera quaternion and translation."""
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * (w * cross + cross @ cross) / (w * w + x * x + y * y + z * z)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.T, -rotation.T @ translation
    return pose
