"""The table of dataset formats. A new format is a module with a `Reader`, and a line here."""

from importlib import import_module

from pipeline.datasets.base import Dataset
from pipeline.settings.schema import DatasetSettings

READERS = {
    "scannet": "pipeline.datasets.scannet",
    "scannetpp": "pipeline.datasets.scannetpp",
    "s3dis": "pipeline.datasets.s3dis",
    "folder": "pipeline.datasets.folder",
    "synthetic": "pipeline.datasets.synthetic",
}


def open_dataset(settings: DatasetSettings) -> Dataset:
    return import_module(READERS[settings.format]).Reader(settings)
