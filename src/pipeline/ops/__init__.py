"""Tensor operations on sparse points. Each fused kernel has a short reference beside its entry point."""
