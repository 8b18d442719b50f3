"""ScanNet++ as downloaded, with its top 100 classes."""

from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

from pipeline.datasets.base import Dataset, SceneFiles
from pipeline.datasets.captures.base import Capture
from pipeline.datasets.formats.segments import read_groups
from pipeline.datasets.formats.text import fold, read_integers, read_list, read_table
from pipeline.datasets.label_sets import benchmark_labels
from pipeline.datasets.scans.ply import read_ply
from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Frame

OFFICIAL_LISTS = {"train": "nvs_sem_train.txt", "val": "nvs_sem_val.txt", "test": "sem_test.txt"}
OFFICIAL_HELD_OUT = 50  # scenes in each of val and test; the lists themselves come only with the download
SLOTS = 3  # labels that a vertex can have
# The module and the reader for each choice of `images`, best first. Cache keys count only the chosen one.
CAMERAS = {"dslr_undistorted": ("dslr", "UndistortedDslr"), "dslr": ("dslr", "Dslr"), "iphone": ("iphone", "Iphone")}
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
        capture = self._capture(scene)
        return SceneFiles([self._mesh(scene)], self._truth_files(scene), capture.files if capture else None)

    def parsers(self, scene: str, part: str) -> list[str]:
        capture = self._capture(scene) if part == "frames" else None
        return [capture.parser] if capture else []

    def scan(self, scene: str) -> Scan:
        return read_ply(self._mesh(scene)).as_stored()

    def truth(self, scene: str, labels: LabelSet, vertices: int) -> Truth:
        """As the toolkit does it: three labels per vertex in file order, of which the smallest object's is the one."""
        segments, annotation, mapping, *_ = self._truth_files(scene)
        index = {fold(name): place for place, name in enumerate(labels.names)}
        rows = read_table(mapping, ["class", "semantic_map_to"])  # an empty target keeps the name, and "None" drops it
        label_of = {fold(name): index.get(fold(target or name), NO_LABEL) for name, target in rows}

        accepted = np.full((vertices, SLOTS), NO_LABEL, np.int32)
        instance = np.zeros((vertices, SLOTS), np.int32)
        object_size = np.full((vertices, SLOTS), vertices + 1)
        filled = np.zeros(vertices, np.int64)
        # The toolkit numbers objects from 0, which also means none: so its first object is never scored.
        for number, (name, members) in enumerate(read_groups(segments, annotation, vertices)):
            if label_of.get(name, NO_LABEL) != NO_LABEL:
                members = members[filled[members] < SLOTS]
                slot = members, filled[members]
                accepted[slot] = label_of[name]
                instance[slot] = number
                object_size[slot] = len(members)
                filled[members] += 1
        smallest = np.arange(vertices), object_size.argmin(1)
        return Truth(accepted[smallest], instance[smallest], accepted, scored_vertices(self.root, scene, vertices))

    def frames(self, scene: str) -> list[Frame]:
        capture = self._capture(scene)
        return capture.frames() if capture else []

    @cached_property
    def _metadata(self) -> Path:
        return self.root / "metadata" / "semantic_benchmark"

    def _own_list(self, name: str) -> list[str]:
        return read_list(self._metadata / name, by_position=True) if (self._metadata / name).is_file() else []

    def _mesh(self, scene: str) -> Path:
        return self.root / "data" / scene / "scans" / "mesh_aligned_0.05.ply"

    def _truth_files(self, scene: str) -> list[Path]:
        scans = self._mesh(scene).parent
        mapping = self._metadata / "map_benchmark.csv"
        return [scans / "segments.json", scans / "segments_anno.json", mapping, *scans.glob(MASK)]

    def _capture(self, scene: str) -> Capture | None:
        folder = self.root / "data" / scene
        wanted = self.settings.images
        for module, reader in CAMERAS.values() if wanted == "auto" else [CAMERAS[wanted]]:
            if capture := getattr(import_module(f"{__name__}.{module}"), reader).find(folder / module):
                return capture
        if wanted != "auto":
            raise InputError(f"{folder} has no posed {wanted} images. Download them, or change the dataset's `images`.")
        return None


def scored_vertices(root: Path, scene: str, vertices: int) -> Array:
    """False for the vertices that the scene's mask file leaves out of scoring."""
    scored = np.ones(vertices, bool)
    folder = root / "data" / scene / "scans"
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist. Name the root of the ScanNet++ download.")
    for path in folder.glob(MASK):
        left_out = read_integers(path)
        if left_out.size and not 0 <= left_out.min() <= left_out.max() < vertices:
            raise InputError(f"{path} names a vertex that the mesh of {vertices} does not have. Download both again.")
        scored[left_out] = False
    return scored
