"""Which set of fused kernels serves a tensor."""

import logging
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger(__name__)


def kernels_for(tensor: Tensor) -> Any:
    """`ops.cpu` or `ops.gpu`, or None where only the references can run."""
    return _kernels(tensor.device)


def gpu_kernels_for(tensor: Tensor) -> Any:
    """For the operations that torch serves well enough on a CPU."""
    return kernels_for(tensor) if tensor.is_cuda else None


@cache
def _kernels(device: torch.device) -> Any:
    if device.type == "cpu":
        from pipeline.ops.cpu import attention, lift

        return SimpleNamespace(attention=attention, lift=lift)
    if device.type == "cuda" and find_spec("triton") and torch.cuda.get_device_capability(device) >= (7, 5):
        from pipeline.ops import gpu

        return gpu
    log.warning("The fused kernels need Triton and compute capability 7.5; %s runs the slower references.", device)
    return None
