"""How the preparation stages' loops are compiled: serial and free of the GIL, so that threads take a scene each."""

import numba

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
