"""Triton kernels, imported only when a tensor lives on a GPU."""

from pathlib import Path

from triton import knobs

from pipeline.kernel_cache import is_private, spare_folder

if not is_private(Path(knobs.cache.dir)):
    knobs.cache.dir = str(spare_folder() / "triton")
