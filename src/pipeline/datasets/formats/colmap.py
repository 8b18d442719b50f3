"""COLMAP's models, as text or binary."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pipeline.datasets.formats.binary import unpack
from pipeline.datasets.formats.calibration import lens_camera, unsupported
from pipeline.datasets.formats.text import read_text
from pipeline.errors import reading
from pipeline.records import Array
from pipeline.records.views import Camera, Lens

# Each camera model by its number in a binary file, with the names of its parameters.
CAMERA_MODELS = {
    0: ("SIMPLE_PINHOLE", "f cx cy"),
    1: ("PINHOLE", "fx fy cx cy"),
    2: ("SIMPLE_RADIAL", "f cx cy k1"),
    3: ("RADIAL", "f cx cy k1 k2"),
    4: ("OPENCV", "fx fy cx cy k1 k2 p1 p2"),
    5: ("OPENCV_FISHEYE", "fx fy cx cy k1 k2 k3 k4"),
    6: ("FULL_OPENCV", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    8: ("SIMPLE_RADIAL_FISHEYE", "f cx cy k1"),
    9: ("RADIAL_FISHEYE", "f cx cy k1 k2"),
}
PARAMETERS = {model: names.split() for model, names in CAMERA_MODELS.values()}
KEYPOINT_BYTES = 24
NUMBER = re.compile(r"[-+.\de]+")

Registered = tuple[str, list[float], int]  # an image's name, its quaternion and translation, and its camera's number


def colmap_files(folder: Path) -> list[Path]:
    """The cameras and the images of the model in `folder`, or nothing."""
    pairs = ([folder / f"cameras{suffix}", folder / f"images{suffix}"] for suffix in (".txt", ".bin"))
    return next((pair for pair in pairs if all(map(Path.is_file, pair))), [])


def read_colmap(folder: Path) -> dict[str, tuple[Array, Camera]]:
    """Each image's camera-to-world pose and camera, by its path."""
    camera_file, image_file = colmap_files(folder)
    is_text = camera_file.suffix == ".txt"
    with reading(camera_file):
        cameras = dict(_text_cameras(camera_file) if is_text else _binary_cameras(camera_file))
    with reading(image_file):
        images = _text_images(image_file) if is_text else _binary_images(image_file)
        shots = {}
        for name, numbers, camera in images:
            if camera not in cameras:
                raise ValueError(f"it names the camera {camera}, which {camera_file.name} lacks")
            shots[name.replace("\\", "/")] = _pose(*numbers), cameras[camera]
    return shots


def _lines(path: Path) -> list[str]:
    lines = (line.strip() for line in read_text(path).splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _text_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    for number, model, width, height, *values in map(str.split, _lines(path)):
        yield int(number), _camera(model.upper(), (int(width), int(height)), list(map(float, values)))


def _text_images(path: Path) -> Iterator[Registered]:
    """The line of keypoints after each image may be empty or absent, so it is told by ending in a number."""
    for line in _lines(path):
        if not NUMBER.fullmatch(line.rsplit(maxsplit=1)[-1]):
            _, *numbers, camera, name = line.split(maxsplit=9)
            yield name, list(map(float, numbers)), int(camera)


def _binary_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    with path.open("rb") as file:
        for _ in range(*unpack(file, "<Q")):
            number, model_number, width, height = unpack(file, "<2I2Q")
            if model_number not in CAMERA_MODELS:
                raise unsupported(model_number)
            model, _ = CAMERA_MODELS[model_number]
            yield number, _camera(model, (width, height), unpack(file, f"<{len(PARAMETERS[model])}d"))


def _binary_images(path: Path) -> Iterator[Registered]:
    with path.open("rb") as file:
        for _ in range(*unpack(file, "<Q")):
            _, *numbers, camera = unpack(file, "<I7dI")
            name = b"".join(iter(lambda: unpack(file, "c")[0], b"\0"))
            (keypoints,) = unpack(file, "<Q")
            file.seek(KEYPOINT_BYTES * keypoints, io.SEEK_CUR)
            yield name.decode(), numbers, camera


def _camera(model: str, size: tuple[int, int], numbers: Sequence[float]) -> Camera:
    if model not in PARAMETERS:
        raise unsupported(model)
    values = dict(zip(PARAMETERS[model], numbers, strict=False))
    if "f" in values:
        values["fx"] = values["fy"] = values["f"]
    lens: Lens = "fisheye" if model.endswith("FISHEYE") else "opencv"
    return lens_camera(lens, size, values)


def _pose(w: float, x: float, y: float, z: float, *translation: float) -> Array:
    """Invert a world-to-camera quaternion and translation."""
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * (w * cross + cross @ cross) / (w * w + x * x + y * y + z * z)
    pose = np.eye(4)
    pose[:3, :3] = rotation.T
    pose[:3, 3] = -rotation.T @ translation
    return pose
