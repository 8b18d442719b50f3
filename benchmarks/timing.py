"""Timing two forms of one computation in the same run."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from pipeline.devices import Backend

Result = dict[str, Any]


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one call that compiles and warms caches. A GPU is quick enough to repeat more."""
    on_gpu = torch.cuda.is_initialized()
    times = []
    while len(times) <= repeats or (on_gpu and sum(times[1:]) < 1.5 and len(times) < 50):
        start = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def race(
    ours: Callable[[Backend], float],
    baseline: Callable[[Backend], float],
    backend: Backend,
    unit: str = "s",
    **notes: Any,
) -> Result:
    """`ratio` is the baseline in fp32 over ours in the default precision; `ratio_equal` has both in the default."""
    exact = Backend(backend.device, torch.float32)
    mine, plain = ours(backend), {each: baseline(each) for each in {backend, exact}}
    return compare(mine, plain[exact], unit, ratio_equal=plain[backend] / mine, **notes)


def compare(ours: float, baseline: float, unit: str = "s", **notes: Any) -> Result:
    return {"ratio": baseline / ours, "ours": ours, "baseline": baseline, "unit": unit, **notes}


def checked_error(found: list[torch.Tensor], wanted: list[torch.Tensor], limit: float) -> float:
    """The worst relative error. A faster form with other results is no result, so that stops the run."""
    pairs = zip(found, wanted, strict=True)
    worst = torch.stack([(a.detach().float() - b.detach()).norm() / b.detach().norm() for a, b in pairs]).max().item()
    if not worst < limit:
        raise AssertionError(f"The two forms differ by {worst:.2g}, over the limit of {limit}")
    return worst
