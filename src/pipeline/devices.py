"""Where torch computes, and in what precision. Neither is part of any cache key."""

import ctypes
import os
import platform
import re
import resource
import sys
import warnings
from dataclasses import dataclass
from typing import Any

import torch

from pipeline.errors import InputError
from pipeline.gpus import (
    Version,
    compute_capability,
    driver_cuda,
    driver_is_half_upgraded,
    visible_gpus,
    what_to_install,
)

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
USE_THE_CPU = "To run on the CPU instead, give `--device cpu` (in a workflow, set compute.device to cpu)."

M_TRIM_THRESHOLD = -1  # the names and numbers of glibc's <malloc.h>
M_MMAP_THRESHOLD = -3
LARGEST_HEAP_BLOCK = 1 << 30  # bytes
KEPT_FREE_HEAP = (1 << 31) - 1  # bytes


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # whether a frozen image network's linear layers run in 8 bits

    @property
    def precision(self) -> Any:
        """As `compute.precision` names it."""
        return next(name for name, dtype in PRECISIONS.items() if dtype == self.dtype)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def peak_bytes(self) -> int:
        """The most that this process has held: on the GPU if it uses one, else in main memory."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        bytes_per_unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


def choose_backend(device: str = "auto", precision: str = "auto", gpu: int | None = None) -> Backend:
    """`auto` means a GPU if there is one, and the narrowest numbers that the hardware multiplies natively.

    `gpu` is an index among the visible GPUs. One that torch cannot use is an error, never a reason to take the CPU.
    """
    device = "cuda" if uses_gpu(device) else "cpu"
    if device == "cuda":
        require_kernels_for(gpu)
        if gpu is not None:
            torch.cuda.set_device(gpu)
    _reuse_freed_memory()
    if precision != "auto":
        return Backend(torch.device(device), PRECISIONS[precision])
    int8 = device == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return Backend(torch.device(device), PRECISIONS[_native_precision(device)], int8)


def uses_gpu(device: str) -> bool:
    """Whether this value of compute.device means a GPU here. It stops if so and torch cannot reach one."""
    if device == "cpu":
        return False
    with warnings.catch_warnings(record=True) as complaints:  # torch gives its reason only as a warning
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return True
    if driver_is_half_upgraded() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        raise InputError(f"The NVIDIA driver was upgraded while it ran. Restart the machine. {USE_THE_CPU}")
    if visible_gpus():
        reason = _why_unreachable([str(each.message) for each in complaints])
        raise InputError(f"An NVIDIA GPU is visible, but torch {torch.__version__} {reason} {USE_THE_CPU}")
    if device == "cuda":
        raise InputError(
            "compute.device is cuda, but torch finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, "
            "or set it to auto."
        )
    return False


def require_kernels_for(gpu: int | None) -> None:
    """torch accepts a GPU that it was not built for, and then fails at the first operation."""
    architectures = torch.cuda.get_arch_list()
    if torch.version.hip or not architectures:
        return
    capability = torch.cuda.get_device_capability(gpu)
    if not any(_runs_on(architecture, capability) for architecture in architectures):
        raise InputError(
            f"torch {torch.__version__} was not built for the {torch.cuda.get_device_name(gpu)}, whose compute "
            f"capability is {_dotted(capability)}. {what_to_install(driver_cuda(), capability)} "
            f"CUDA_VISIBLE_DEVICES chooses among several GPUs. {USE_THE_CPU}"
        )


def _runs_on(architecture: str, capability: Version) -> bool:
    """Machine code, such as sm_86, runs on later GPUs of its major version; PTX, such as compute_86, on all later."""
    built_for = divmod(int(re.sub(r"\D", "", architecture)), 10)
    return built_for <= capability and (architecture.startswith("compute") or built_for[0] == capability[0])


def _why_unreachable(complaints: list[str]) -> str:
    """The end of a sentence about torch, and the remedy."""
    driver = driver_cuda()
    install = what_to_install(driver, compute_capability())
    if torch.version.cuda is None:
        return f"was built without CUDA. {install}"
    if driver is not None and driver[0] < int(torch.version.cuda.partition(".")[0]):
        return f"needs CUDA {torch.version.cuda}, and the driver supports only {_dotted(driver)}. {install}"
    said = "".join(f' It says: "{complaint}"' for complaint in complaints)
    remedy = "Check that `nvidia-smi` works here, and that it lists the GPUs that CUDA_VISIBLE_DEVICES names."
    if driver is None:
        remedy += f" If it does, the driver may be too old for this build. {install}"
    return f"cannot start CUDA {torch.version.cuda}.{said} {remedy}"


def _dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def _native_precision(device: str) -> str:
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def _reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and faulting it in again costs more than filling it."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE_HEAP)
