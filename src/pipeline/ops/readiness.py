"""Whether this machine can do a run's work on its GPUs, found out before any scene is prepared."""

import logging

import torch

from pipeline.devices import require_kernels_for, uses_gpu
from pipeline.ops.kernels import SLOWER, triton_obstacle

log = logging.getLogger(__name__)


def check_machine(device: str) -> None:
    """Stop if torch cannot use a visible GPU, and warn if the fused kernels cannot run. `device` is compute.device."""
    if not uses_gpu(device):
        return
    for gpu in range(torch.cuda.device_count()):  # a job may be given any of them
        require_kernels_for(gpu)
    if obstacle := triton_obstacle(torch.device("cuda")):
        log.warning(SLOWER, obstacle)
