"""The table of dataset formats. A new format is a module with a `Reader`, and a line here."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.datasets.base import Dataset
from pipeline.datasets.split_folders import has_split_folders
from pipeline.settings.datasets import DatasetSettings

READERS = {
    "scannet": "pipeline.datasets.scannet",
    "scannetpp": "pipeline.datasets.scannetpp",
    "s3dis": "pipeline.datasets.s3dis",
    "folder": "pipeline.datasets.folder",
    "synthetic": "pipeline.datasets.synthetic",
}
SIGNS = {  # paths by which a benchmark's root is known
    "scannet": ("scans/scene*", "scans_test", "scannetv2-labels.combined.tsv"),
    "scannetpp": ("data/*/scans", "metadata/semantic_benchmark"),
    "s3dis": ("Area_?", "*/Area_?"),
}


def open_dataset(settings: DatasetSettings) -> Dataset:
    return import_module(READERS[settings.format]).Reader(settings)


def recognise_format(root: Path) -> Any:
    """The format of the dataset at `root`, or None if there is none."""
    for name, signs in SIGNS.items():
        if any(any(root.glob(sign)) for sign in signs):
            return name
    return "folder" if has_split_folders(root) else None
