"""Bringing the arrays of samples to a device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.ops.transfer import sent
from pipeline.records import Array
from pipeline.records.samples import Sample
from pipeline.records.views import Links


def joined(arrays: Sequence[Array | None], device: torch.device) -> Tensor:
    """One array from each sample, laid end to end."""
    return torch.cat([sent(array, device) for array in arrays])


def pinned[Record: (Sample, Links)](record: Record) -> Record:
    """A sample with its arrays in page-locked memory, from which a GPU reads several times faster."""
    changes: dict[str, Any] = {}
    for name, value in vars(record).items():
        if isinstance(value, Links):
            changes[name] = pinned(value)
        elif isinstance(value, np.ndarray):
            changes[name] = torch.as_tensor(value).pin_memory().numpy()
    return replace(record, **changes)
