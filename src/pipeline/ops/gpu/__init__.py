"""Triton kernels, imported only when a tensor lives on a GPU."""

from pipeline.ops.gpu import attention, discrepancy, lift, norm, sparse_conv

__all__ = ["attention", "discrepancy", "lift", "norm", "sparse_conv"]
