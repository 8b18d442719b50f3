"""The paper-sized transformer, from points in memory to logits or to an optimiser step."""

from collections.abc import Callable
from dataclasses import replace

import torch

from benchmarks.scene import MAP_SHAPE, Room
from benchmarks.timing import Result, compare, seconds
from pipeline.devices import Backend
from pipeline.models import build_model
from pipeline.models.base import pinned
from pipeline.models.losses import Criterion
from pipeline.settings.schema import CrseSettings, LossSettings

CLASSES = 200
STREAMING = CrseSettings()
MATERIALISED = replace(STREAMING, attention="materialised")


def inference(room: Room, backend: Backend) -> Result:
    """One room, voxelising and lifting included, against the same network with materialised attention."""
    return compare(*(seconds(inference_of(settings, room, backend), 3) for settings in (STREAMING, MATERIALISED)))


def crse_step(room: Room, backend: Backend) -> Result:
    """A whole training step (four rooms on a GPU, one on a CPU), against materialised attention."""
    times, notes = [], {}
    for name, settings in ("ours", STREAMING), ("baseline", MATERIALISED):
        if backend.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        times.append(seconds(step_of(settings, room, backend), 3))
        if backend.device.type == "cuda":
            notes[f"{name}_peak_gb"] = backend.peak_bytes() / 1e9
    return compare(*times, **notes)


def inference_of(settings: CrseSettings, room: Room, backend: Backend) -> Callable[[], None]:
    model = build_model(settings, CLASSES, MAP_SHAPE[2]).to(backend.device).eval()

    def run() -> None:
        with torch.inference_mode(), backend.autocast():
            model([room.sample])

    return run


def step_of(settings: CrseSettings, room: Room, backend: Backend) -> Callable[[], None]:
    model = build_model(settings, CLASSES, MAP_SHAPE[2]).to(backend.device)
    criterion = Criterion(LossSettings(), torch.ones(CLASSES), torch.arange(CLASSES) > 1, settings.voxel_size)
    criterion, optimiser = criterion.to(backend.device), torch.optim.AdamW(model.parameters(), fused=True)
    samples = (
        [pinned(room.sample)] * 4 if backend.device.type == "cuda" else [room.sample]
    )  # as the loader hands them over

    def run() -> None:
        with backend.autocast():
            output = model(samples)
        torch.stack(list(criterion(output, samples).values())).sum().backward()
        optimiser.step()
        optimiser.zero_grad()

    return run
