"""Numba kernels."""

import numba

# OpenMP's threads are torch's own. Numba would first try TBB, which Open3D loads.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]
