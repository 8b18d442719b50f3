"""The table of dataset formats. A new format is a module with a `Reader`, and a line here."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.datasets.base import Dataset
from pipeline.datasets.split_folders import SPLITS, has_split_folders
from pipeline.settings.datasets import DatasetSettings

READERS = {
    "scannet": "pipeline.datasets.scannet",
    "scannetpp": "pipeline.datasets.scannetpp",
    "s3dis": "pipeline.datasets.s3dis",
    "nyuv2": "pipeline.datasets.nyuv2",
    "rgbd": "pipeline.datasets.rgbd",
    "folder": "pipeline.datasets.folder",
    "synthetic": "pipeline.datasets.synthetic",
}
SIGNS = {  # paths by which a benchmark's root is known
    "scannet": ("scans/scene*", "scans_test", "scannetv2-labels.combined.tsv"),
    "scannetpp": ("data/*/scans", "metadata/semantic_benchmark"),
    "s3dis": ("Area_?", "*/Area_?"),
    "nyuv2": ("nyu_depth_v2_labeled.mat",),
}


def open_dataset(settings: DatasetSettings) -> Dataset:
    """NYU Depth V2 is also passed around as folders of images, which are read as any `rgbd` dataset is."""
    is_unpacked = settings.format == "nyuv2" and recognise_format(Path(settings.root or "").expanduser()) == "rgbd"
    return import_module(READERS["rgbd" if is_unpacked else settings.format]).Reader(settings)


def recognise_format(root: Path) -> Any:
    """The format of the dataset at `root`, or None if there is none."""
    for name, signs in SIGNS.items():
        if any(any(root.glob(sign)) for sign in signs):
            return name
    if _has_labelled_frames(root):
        return "rgbd"
    return "folder" if has_split_folders(root) else None


def _has_labelled_frames(root: Path) -> bool:
    """One scan's exported frames may have label images too, but they have poses and no lists."""
    if not ((root / "color").is_dir() and (root / "depth").is_dir()):
        return False
    if (root / "label").is_dir() and ((root / "classes.txt").is_file() or not (root / "pose").is_dir()):
        return True
    return (root / "classes.txt").is_file() and any((root / f"{split}.txt").is_file() for split in SPLITS)
