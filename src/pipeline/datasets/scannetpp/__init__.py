"""ScanNet++ as downloaded, with its top 100 classes."""

from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.datasets.base import Dataset, SceneFiles
from pipeline.datasets.formats.segments import read_groups
from pipeline.datasets.formats.text import fold, read_integers, read_list, read_table
from pipeline.datasets.label_sets import benchmark_labels
from pipeline.datasets.scannetpp.dslr import Dslr
from pipeline.datasets.scannetpp.iphone import Iphone
from pipeline.datasets.scans.ply import read_ply
from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Frame

OFFICIAL_LISTS = {"train": "nvs_sem_train.txt", "val": "nvs_sem_val.txt", "test": "sem_test.txt"}
OFFICIAL_HELD_OUT = 50  # scenes in each of val and test; the lists themselves come only with the download
SLOTS = 3
MASK = "mesh_aligned_0.05_mask.txt"


class Reader(Dataset):
    how_to_get = "ScanNet++ needs an approved application: see https://github.com/scannetpp/scannetpp."
    label_sets = ("scannetpp",)
    has_photos = True

    def label_set(self, name: str) -> LabelSet:
        packaged = benchmark_labels(name)
        names = self._own_list("top100.txt") or packaged.names
        background = {name for name, flag in zip(packaged.names, packaged.has_objects or [], strict=True) if not flag}
        objects = self._own_list("top100_instance.txt") or set(names) - background
        return LabelSet(name, names, list(range(len(names))), [name in objects for name in names])

    def split_files(self, name: str) -> list[Path]:
        """Users' own lists come first. With any of them, no official list fills a gap, as it might overlap theirs."""
        own = [folder / f"{name}.txt" for folder in (self.root, self.root / "splits")]
        if name == "test" and any(path.with_stem("val").is_file() for path in own):
            return own
        return [*own, self.root / OFFICIAL_LISTS[name], self.root / "splits" / OFFICIAL_LISTS[name]]

    def official_split(self, name: str) -> list[str] | None:
        path = self.root / "splits" / OFFICIAL_LISTS[name]
        scenes = read_list(path) if path.is_file() else []
        return scenes if len(scenes) >= OFFICIAL_HELD_OUT else None

    def files(self, scene: str) -> SceneFiles:
        scans, camera = self.root / "data" / scene / "scans", self._camera(scene)
        truth = [scans / "segments.json", scans / "segments_anno.json", self._metadata / "map_benchmark.csv"]
        truth += scans.glob(MASK)
        return SceneFiles([scans / "mesh_aligned_0.05.ply"], truth, camera.files() if camera else None)

    def scan(self, scene: str) -> Scan:
        return read_ply(self.files(scene).scan[0]).as_stored()

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        """As the toolkit does it: three labels per vertex in file order, of which the smallest object's is the one."""
        segments, annotation, mapping, *_ = self.files(scene).truth
        index = {fold(name): place for place, name in enumerate(labels.names)}
        rows = read_table(mapping, ["class", "semantic_map_to"])  # an empty target keeps the name, and "None" drops it
        label_of = {fold(name): index.get(fold(target or name), NO_LABEL) for name, target in rows}

        accepted, owner = np.full((vertices, SLOTS), NO_LABEL, np.int32), np.zeros((vertices, SLOTS), np.int32)
        size, filled = np.full((vertices, SLOTS), vertices + 1), np.zeros(vertices, np.int64)
        for position, (name, members) in enumerate(read_groups(segments, annotation, vertices)):
            if label_of.get(name, NO_LABEL) != NO_LABEL:
                members = members[filled[members] < SLOTS]
                slot = members, filled[members]
                # The toolkit numbers objects from 0, which also means none: so its first object is never scored.
                accepted[slot], owner[slot], size[slot] = label_of[name], position, len(members)
                filled[members] += 1
        smallest = np.arange(vertices), size.argmin(1)
        return Truth(accepted[smallest], owner[smallest], accepted, scored_vertices(self.root, scene, vertices))

    def frames(self, scene: str) -> list[Frame]:
        camera = self._camera(scene)
        return camera.frames() if camera else []

    @cached_property
    def _metadata(self) -> Path:
        return self.root / "metadata" / "semantic_benchmark"

    def _own_list(self, name: str) -> list[str]:
        return read_list(self._metadata / name, by_position=True) if (self._metadata / name).is_file() else []

    def _camera(self, scene: str) -> Dslr | Iphone | None:
        folder, wanted = self.root / "data" / scene, self.settings.images
        cameras: dict[str, Dslr | Iphone] = {
            "dslr_undistorted": Dslr(folder / "dslr", undistorted=True),
            "dslr": Dslr(folder / "dslr", undistorted=False),
            "iphone": Iphone(folder / "iphone"),
        }
        if wanted == "auto":
            return next((camera for camera in cameras.values() if camera.files()), None)
        if not cameras[wanted].files():
            raise InputError(f"{folder} has no posed {wanted} images. Download them, or change the dataset's `images`.")
        return cameras[wanted]


def scored_vertices(root: Path, scene: str, vertices: int) -> Array:
    """False for the vertices that the scene's mask file leaves out of scoring."""
    scored, folder = np.ones(vertices, bool), root / "data" / scene / "scans"
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist. Name the root of the ScanNet++ download.")
    for path in folder.glob(MASK):
        left_out = read_integers(path)
        if left_out.size and not 0 <= left_out.min() <= left_out.max() < vertices:
            raise InputError(f"{path} names a vertex that the mesh of {vertices} does not have. Download both again.")
        scored[left_out] = False
    return scored
