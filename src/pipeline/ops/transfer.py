"""Sending arrays to a device."""

from typing import Any

import torch
from torch import Tensor

from pipeline.records import Array


def sent(array: Array | None, device: torch.device | str) -> Tensor:
    """From page-locked memory, the host does not wait for the copy."""
    return torch.as_tensor(array).to(device, non_blocking=True)


def as_column(values: Tensor) -> Any:
    """As a `Sample` holds it: an array, unless it is on a GPU already."""
    return values.numpy() if values.is_cpu else values
