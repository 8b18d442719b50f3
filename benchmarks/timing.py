"""Timing two forms of one computation in the same run."""

import statistics
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from pipeline.devices import Backend
from pipeline.ops.dense import linear

Result = dict[str, Any]

GPU_WARM_UPS = 4  # CUDA graphs are recorded in the third
GPU_REPEATS = 15


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median, after calls that compile and warm caches. A GPU is quick enough to repeat more."""
    on_gpu = torch.cuda.is_initialized()

    def timed() -> float:
        start = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in range(GPU_WARM_UPS if on_gpu else 1):
        timed()
    return statistics.median(timed() for _ in range(GPU_REPEATS if on_gpu else repeats))


def race(
    ours: Callable[[Backend], float],
    baseline: Callable[[Backend], float],
    backend: Backend,
    unit: str = "s",
    **notes: Any,
) -> Result:
    """`ratio_equal` has both in the default precision; `ratio` has the baseline in fp32."""
    mine = ours(backend)
    plain = {dtype: baseline(Backend(backend.device, dtype)) for dtype in {backend.dtype, torch.float32}}
    return compare(mine, plain[backend.dtype], unit, **notes) | {"ratio": plain[torch.float32] / mine}


def compare(ours: float, baseline: float, unit: str = "s", **notes: Any) -> Result:
    """Of two figures in one precision."""
    ratio = baseline / ours
    return {"ratio_equal": ratio, "ratio": ratio, "ours": ours, "baseline": baseline, "unit": unit, **notes}


def with_rate(result: Result, operations: float, backend: Backend) -> Result:
    """Adds how many billions of useful operations we do in a second, and the most that a dense product does here."""
    return result | {"gflops": operations / result["ours"] / 1e9, "gflops_limit": _product_rate(backend) / 1e9}


@cache
def _product_rate(backend: Backend) -> float:
    side = 2048 if backend.device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=backend.device, dtype=backend.dtype)
    with torch.inference_mode():
        return 2 * side**3 / min(seconds(partial(form, matrix, matrix)) for form in (torch.mm, linear))


def checked_error(found: list[torch.Tensor], wanted: list[torch.Tensor], limit: float) -> float:
    """The worst relative error. A faster form with other results is no result, so that stops the run."""
    pairs = zip(found, wanted, strict=True)
    worst = torch.stack([(a.detach().float() - b.detach()).norm() / b.detach().norm() for a, b in pairs]).max().item()
    if not worst < limit:
        raise AssertionError(f"The two forms differ by {worst:.2g}, over the limit of {limit}")
    return worst
