"""Numba kernels."""

from pipeline.ops.cpu import attention, lift

__all__ = ["attention", "lift"]
