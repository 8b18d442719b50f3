"""Where torch computes, and in what precision. Neither is part of any cache key."""

import ctypes
import platform
import resource
import sys
from dataclasses import dataclass

import torch

from pipeline.errors import InputError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def peak_bytes(self) -> int:
        """The most that this process has held: on the card if there is one, else in main memory."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


def choose_backend(device: str = "auto", precision: str = "auto", card: int | None = None) -> Backend:
    """`auto` means a GPU if there is one, and the narrowest float that the hardware multiplies natively."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    elif device == "cuda" and not torch.cuda.is_available():
        raise InputError("compute.device is cuda, but torch finds no GPU. Check the driver, or set it to auto.")
    if precision == "auto" and device == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif precision == "auto":
        precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
    if device == "cuda" and card is not None:
        torch.cuda.set_device(card)
    _reuse_freed_memory()
    return Backend(torch.device(device), PRECISIONS[precision])


def _reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and faulting it in again costs more than filling it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 1 << 30)
        libc.mallopt(trim_threshold, (1 << 31) - 1)
