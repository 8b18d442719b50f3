"""NYU Depth V2's labelled frames, from the one official file. A scene is a frame's number, from `0001` to `1449`."""

from functools import cache
from pathlib import Path

import numpy as np

from pipeline.datasets.base import SceneFiles
from pipeline.datasets.label_sets import packaged_lines, packaged_table
from pipeline.datasets.rgbd.base import Annotation, FrameDataset
from pipeline.errors import InputError, reading
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.records import Array
from pipeline.records.labels import LabelSet
from pipeline.records.views import Camera, View

FILE = "nyu_depth_v2_labeled.mat"
OFFICIAL_LISTS = {"train": "nyuv2_train.txt", "val": "nyuv2_test.txt"}  # NYU has no third split
WITHOUT_OBJECTS = ("wall", "floor", "ceiling")

# From the dataset's toolbox. Depth is registered to the colour camera.
CAMERA = Camera(fx=518.857901, fy=519.469611, cx=325.582449, cy=253.736166, width=640, height=480)
CROP = np.s_[44:471, 40:601]  # the rows and columns that the depth sensor covers


class Reader(FrameDataset):
    how_to_get = (
        f"NYU Depth V2 is a folder that holds {FILE} (2.8 GB), which needs no agreement: "
        "see https://cs.nyu.edu/~silberman/datasets/nyu_depth_v2.html."
    )
    label_sets = ("nyu40",)

    def require_root(self) -> None:
        super().require_root()
        if not self._file.is_file():
            raise InputError(f"{self._file} is missing. {self.how_to_get}")

    def label_set(self, name: str) -> LabelSet:
        by_id = {int(row["nyu40id"]): row["name"] for row in packaged_table("nyuv2_classes.csv")}
        ids = sorted(by_id)
        names = [by_id[each] for each in ids]
        return LabelSet(name, names, ids, has_objects=[each not in WITHOUT_OBJECTS for each in names])

    def scene_name(self, entry: str) -> str:
        return entry.zfill(4) if entry.isdecimal() else entry

    def official_split(self, name: str) -> list[str] | None:
        return packaged_lines(OFFICIAL_LISTS[name]) if name in OFFICIAL_LISTS else None

    def files(self, scene: str) -> SceneFiles:
        """The same for every scene, so that the file is fingerprinted once."""
        return SceneFiles([self._file], [self._file], [self._file])

    def view(self, scene: str) -> View:
        """`depths` is in metres, with its holes filled. Outside the crop it is only extrapolated."""
        rgb, metres = self._read(scene, "images", "depths")
        depth = np.zeros(metres.shape, np.uint16)
        depth[CROP] = to_millimetres(metres[CROP])
        return View(scene, np.eye(4), CAMERA, CAMERA, to_jpeg(rgb), depth)

    def annotation(self, scene: str, labels: LabelSet, view: View) -> Annotation:
        """Each of the 894 classes numbers its own objects, so an object is a pair of that class and a number."""
        raw_label, number = self._read(scene, "labels", "instances")
        to_nyu40 = _nyu40_ids()
        with reading(self._file):
            return Annotation(to_nyu40[raw_label], number.astype(np.int64) * len(to_nyu40) + raw_label)

    @property
    def _file(self) -> Path:
        return self.root / FILE

    def _read(self, scene: str, *names: str) -> list[Array]:
        """One frame of each named array, as (height, width) or (height, width, 3). MATLAB stores the axes reversed."""
        import h5py  # listing scenes does without it

        with reading(self._file), h5py.File(self._file, locking=False) as file:  # shared disks may have no locks
            count = len(file["images"])
            if not (scene.isdecimal() and 1 <= int(scene) <= count):
                raise InputError(f"{self._file} has the frames 1 to {count}, and no {scene}. Take it off its list.")
            if any(file[name].shape[-2:] != (CAMERA.width, CAMERA.height) for name in names):
                raise ValueError(f"its frames are not {CAMERA.width}x{CAMERA.height}")
            return [np.ascontiguousarray(file[name][int(scene) - 1].T) for name in names]


@cache
def _nyu40_ids() -> Array:
    """For each label in the file. Both are 0 for none."""
    return np.array([0, *(int(row["nyu40id"]) for row in packaged_table("nyuv2_classes.csv"))])
