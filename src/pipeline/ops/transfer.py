"""Sending arrays to a device."""

import torch
from torch import Tensor

from pipeline.records import Array


def sent(array: Array | None, device: torch.device | str) -> Tensor:
    """From page-locked memory, the host does not wait for the copy."""
    return torch.as_tensor(array).to(device, non_blocking=True)
