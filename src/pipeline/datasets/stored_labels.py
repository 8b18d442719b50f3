"""The labels that a user's scan holds as properties of its vertices."""

import numpy as np

from pipeline.datasets.objects import numbered_objects
from pipeline.datasets.scans.base import ScanFile
from pipeline.errors import InputError, some
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, Truth

# CloudCompare puts "scalar_" before a field's name, and saves every field as floats, with NaN for no value.
LABEL_PROPERTIES = ("label", "scalar_label", "scalar_classification", "classification", "scalar_class", "class")
INSTANCE_PROPERTIES = ("instance", "scalar_instance")
LARGEST_NUMBER = 2**32


def stored_truth(file: ScanFile, classes: int, kept: Array | None) -> Truth:
    """For the vertices that the scan has `kept`, or else for all."""
    label = _whole_numbers(file, LABEL_PROPERTIES)
    if label is None:
        raise InputError(
            f"{file.path} has no vertex property `label` that holds numbers; "
            f"it has {some(list(file.properties), 12) or 'none'}. Add or rename one."
        )
    if label.max() >= classes:
        raise InputError(
            f"{file.path} has the label {label.max()}, but classes.txt names {classes} classes. "
            "Labels count its lines from 0, and a negative one means none."
        )
    label = label.clip(NO_LABEL, None)
    stored = _whole_numbers(file, INSTANCE_PROPERTIES)
    numbered = np.zeros(len(label), np.int32) if stored is None else numbered_objects(label, stored, classes)
    rows = slice(None) if kept is None else kept
    return Truth(label[rows].astype(np.int32), numbered[rows])


def _whole_numbers(file: ScanFile, names: tuple[str, ...]) -> Array | None:
    name = next((name for name in names if name in file.properties), None)
    if name is None:
        return None
    values = np.nan_to_num(file.properties[name].astype(np.float64), nan=NO_LABEL)
    if (values != values.round()).any() or values.max() > LARGEST_NUMBER:
        raise InputError(f"The property `{name}` of {file.path} must hold whole numbers. Do not interpolate it.")
    return values.astype(np.int64)
