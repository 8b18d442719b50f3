"""A user's recorded frames, in whichever layout they come."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pipeline.datasets.formats.calibration import require_frame_count
from pipeline.datasets.formats.colmap import colmap_files, read_colmap
from pipeline.datasets.formats.frame_folders import frame_folder_files, read_frame_folder, read_photo
from pipeline.datasets.formats.nerfstudio import read_transforms
from pipeline.datasets.formats.sens import read_sens
from pipeline.errors import InputError, some
from pipeline.records import Array
from pipeline.records.views import Camera, Frame, Photo

log = logging.getLogger(__name__)

LAYOUTS = (
    "one .sens file; color/ with depth/ and pose/; frame-000000.color.jpg with .depth.png and .pose.txt; "
    "images/ with COLMAP's sparse/0/; or nerfstudio's transforms.json"
)
COLMAP_FOLDERS = "sparse/0", "sparse", "colmap/sparse/0", "colmap", "."
Shots = dict[str, tuple[Array, Camera]]


@dataclass(frozen=True)
class Capture:
    files: list[Path]  # a folder stands for the files in it
    frames: Callable[[], list[Frame]]
    parser: str = __name__  # the module that reads this layout


def find_capture(path: Path) -> Capture | None:
    """`path` is the frames' folder, or the file that lists them."""
    named = [path] if path.is_file() else [*sorted(path.glob("[!.]*.[sS][eE][nN][sS]")), *path.glob("transforms.json")]
    recordings = [each for each in named if each.suffix.lower() == ".sens"]
    if len(recordings) > 1:
        raise InputError(
            f"{path} holds several recordings: {some([each.name for each in recordings])}. Keep or name one."
        )
    if recordings:
        return Capture(recordings, partial(read_sens, recordings[0]))
    if path.is_dir() and (files := frame_folder_files(path)):
        return Capture(files, partial(read_frame_folder, path))
    if named and named[0].suffix.lower() == ".json":
        folder = named[0].parent
        return Capture([folder, *folder.glob("images")], lambda: _photos(named[0], folder, *read_transforms(named[0])))
    if files := next(filter(None, (colmap_files(path / name) for name in COLMAP_FOLDERS)), None):
        places = path / "images", path.parent / "images", path.parent.parent / "images"
        folder = next(filter(Path.is_dir, places), path)
        return Capture([*files, folder], lambda: _photos(files[1], folder, read_colmap(files[0].parent)))
    return None


def capture_in(path: Path) -> Capture | None:
    return find_capture(path) or find_capture(path / "frames")


def require_capture(path: Path) -> Capture:
    if (capture := capture_in(path)) is None:
        problem = "holds no frames that can be read" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. It should hold {LAYOUTS}.")
    return capture


def _photos(listing: Path, folder: Path, shots: Shots, other_world: Array | None = None) -> list[Frame]:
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
