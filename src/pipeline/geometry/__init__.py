"""Sampling, normals, blocks and rendering, on NumPy arrays."""
