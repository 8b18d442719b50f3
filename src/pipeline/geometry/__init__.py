"""Sampling, normals, blocks, superpoints, rendering and fusion, on NumPy arrays."""
