"""From the object numbers that a file stores to those of a `Truth`."""

import numpy as np

from pipeline.records import Array
from pipeline.records.labels import NO_LABEL


def numbered_objects(label: Array, stored: Array, classes: int) -> Array:
    """(N,) int32, from 1 and with 0 for none. A file may number each class's objects from 1."""
    in_object = (stored > 0) & (label != NO_LABEL)
    codes = stored[in_object].astype(np.int64) * classes + label[in_object]
    instance = np.zeros(len(label), np.int32)
    instance[in_object] = np.unique(codes, return_inverse=True)[1] + 1
    return instance
