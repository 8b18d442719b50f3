"""How the preparation stages' loops are compiled: serial and free of the GIL, so that threads take a scene each."""

from collections.abc import Callable
from typing import Any

import numba

from pipeline.kernel_cache import cached_njit


def compiled(function: Callable[..., Any]) -> Any:
    return cached_njit(function, nogil=True, error_model="numpy")


inline = numba.njit(inline="always", error_model="numpy")
