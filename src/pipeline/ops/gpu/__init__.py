"""Triton kernels, imported only when a tensor lives on a GPU."""

from pipeline.ops.gpu import attention, lift, sparse_conv

__all__ = ["attention", "lift", "sparse_conv"]
