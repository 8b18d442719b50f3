"""Which form of an operation serves a tensor: a Numba kernel, a Triton kernel, or the reference in plain torch."""

import logging
import tempfile
from functools import cache
from importlib.util import find_spec
from typing import Literal

import torch
from torch import Tensor

log = logging.getLogger(__name__)

Kernels = Literal["numba", "triton", "torch"]

OLDEST_TRITON_GPU = (7, 5)  # compute capability
CPU_TILE = 1 << 20  # elements, which stay in the processor's cache
GPU_TILE = 1 << 25  # elements, so that a GPU waits for few launches
SLOWER = "The GPU runs the slower references in place of the fused kernels. %s"
INSTALL_A_COMPILER = (
    "Install a C compiler and Python's headers (`apt install gcc python3-dev`, `dnf install gcc python3-devel` or "
    "`conda install -c conda-forge gcc`), or name a compiler in CC"
)
EMPTY_EXTENSION = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "trial"};
PyMODINIT_FUNC PyInit_trial(void) { return PyModule_Create(&module); }
"""


def kernels_for(tensor: Tensor) -> Kernels:
    return _kernels(tensor.device)


def tile_elements(tensor: Tensor) -> int:
    """How much a form in plain torch gathers at a time, which bounds its memory."""
    return CPU_TILE if tensor.is_cpu else GPU_TILE


@cache
def _kernels(device: torch.device) -> Kernels:
    if device.type == "cpu":
        return "numba"
    if obstacle := triton_obstacle(device):
        log.warning(SLOWER, obstacle)
        return "torch"
    return "triton"


def triton_obstacle(device: torch.device) -> str | None:
    """What keeps Triton's kernels from running on `device`, with the remedy, or None if nothing does."""
    if device.type != "cuda":
        return f"Triton does not run on {device.type}."
    if torch.cuda.get_device_capability(device) < OLDEST_TRITON_GPU:
        return "Triton needs compute capability {}.{}, and this GPU is older.".format(*OLDEST_TRITON_GPU)
    if find_spec("triton") is None:
        return "Triton is missing. Install it with `pip install triton`."
    return build_obstacle() or launch_obstacle(device)


def build_obstacle() -> str | None:
    """Triton launches kernels through C extensions that it builds, so have it build one."""
    try:
        from triton import knobs
        from triton.runtime.build import compile_module_from_src

        # In an empty cache, as a home that is shared may hold what another machine built.
        with tempfile.TemporaryDirectory() as empty, knobs.cache.scope():
            knobs.cache.dir = empty
            compile_module_from_src(EMPTY_EXTENSION, "trial")
    except Exception as error:
        return f"Triton cannot build its launcher here ({_brief(error)}). {INSTALL_A_COMPILER}."
    return None


def launch_obstacle(device: torch.device) -> str | None:
    """A launch also needs the driver's library where Triton looks for it, and an assembler that knows the GPU."""
    try:
        from pipeline.ops.gpu.trial import launch

        launch(device)
    except Exception as error:
        return f"Triton cannot launch a kernel here ({_brief(error)})."
    return None


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}"
