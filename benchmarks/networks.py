"""The paper-sized networks, from points in memory to logits or to an optimiser step, against their plain forms."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.scene import MAP_SHAPE, Room
from benchmarks.timing import GPU_WARM_UPS, Result, checked_error, race, seconds
from pipeline.devices import Backend
from pipeline.models.batching import pinned
from pipeline.models.losses import Criterion
from pipeline.models.segmentor import Segmentor
from pipeline.ops.edge_conv import edge_conv_reference, nearest_neighbours
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.ops.voxels import Groups
from pipeline.ops.windows import discrepancy_reference
from pipeline.records.samples import Sample
from pipeline.records.views import Links
from pipeline.settings.models import CrseSettings, GacnetSettings
from pipeline.settings.training import LossSettings, TrainingSettings
from pipeline.training.learner import Learner

CLASSES = 200
GACNET_MAPS = (15, 20, 576)  # MobileNetV3's
Training = Callable[[bool, Backend], AbstractContextManager[tuple[Learner, list[Sample]]]]  # plain, or ours


def inference(room: Room, backend: Backend) -> Result:
    """One room, voxelising and lifting included, against materialised attention on per-point features."""

    def logits(each: Backend, plain: bool) -> tuple[torch.Tensor, float]:
        with _transformer(room, each, plain, rooms=1) as (network, samples):
            network = network.for_inference(each)
            with torch.inference_mode(), each.autocast():
                return network(samples).logits, seconds(lambda: network(samples), 3)

    exact = Backend(backend.device, torch.float32)
    error = checked_error([logits(backend, False)[0]], [logits(exact, True)[0]], 0.03)
    return race(lambda each: logits(each, False)[1], lambda each: logits(each, True)[1], backend, error=error)


def train_step(room: Room, backend: Backend) -> Result:
    """A whole step of the training loop: four rooms on a GPU, one on a CPU."""
    training = partial(_crse_training, room)
    return _race_steps(training, _step_seconds, backend, error=_step_error(training, backend))


def train_memory(room: Room, backend: Backend) -> Result:
    """The most that tensors hold during that step: its batch, the weights and the optimiser's state included."""
    training = partial(_crse_training, room)
    return _race_steps(training, _peak_gigabytes, backend, unit="GB", error=_step_error(training, backend))


def gacnet_step(room: Room, backend: Backend) -> Result:
    """Sixteen blocks with the frozen RGB branch, against textbook EdgeConv and its `topk` search."""
    samples = _gacnet_blocks(room)

    @contextmanager
    def training(search: Callable, plain: bool, each: Backend) -> Iterator[tuple[Learner, list[Sample]]]:
        torch.manual_seed(0)
        network = Segmentor(GacnetSettings(rgb="maps"), "components", CLASSES, GACNET_MAPS[2])
        learner = _learner(network, LossSettings(lovasz=0, prototype=0.5, frequency_weights=True), each)
        textbook = {"edge_conv": edge_conv_reference, "nearest_neighbours": search}
        with patch.multiple("pipeline.models.backbones.gacnet", **textbook) if plain else nullcontext():
            yield learner, samples

    # The two searches settle ties differently, which moves the gradient. So they are compared by their distances.
    xyz = torch.as_tensor(samples[0].xyz, device=backend.device)
    graphs = [search(xyz, [len(xyz)], 16) for search in (nearest_neighbours, _textbook_neighbours)]
    errors = {
        "search_error": checked_error(*([(xyz[each] - xyz[:, None]).norm(dim=2).sum(1)] for each in graphs), 1e-3),
        "error": _step_error(partial(training, nearest_neighbours), backend),
    }
    return _race_steps(partial(training, _textbook_neighbours), _step_seconds, backend, **errors)


def _step_error(training: Training, backend: Backend) -> float:
    """Of our first loss and gradient from the plain form's, in fp32."""

    def first_step(plain: bool) -> list[torch.Tensor]:
        with training(plain, Backend(backend.device, torch.float32)) as (learner, samples):
            loss = torch.tensor(learner.step(0, samples)["total"])
        means = [state["exp_avg"].flatten().cpu() for state in learner.optimiser.state.values()]  # of one gradient
        return [loss, torch.cat(means)]

    return checked_error(first_step(False), first_step(True), 0.03)


def _race_steps(
    training: Training, measure: Callable[[Learner, list[Sample]], float], backend: Backend, **notes: Any
) -> Result:
    def measured(plain: bool, each: Backend) -> float:
        with training(plain, each) as (learner, samples):
            return measure(learner, samples)

    return race(partial(measured, False), partial(measured, True), backend, **notes)


def _step_seconds(learner: Learner, samples: list[Sample]) -> float:
    return seconds(lambda: learner.step(0, samples), 3)


def _gacnet_blocks(room: Room) -> list[Sample]:
    """Each point keeps its first view alone, as under `pooling: central`."""
    whole = room.sample
    rng = np.random.default_rng(0)
    maps = rng.normal(0, 0.04, (len(room.views), *GACNET_MAPS)).astype(np.float16)
    samples = []
    for centre in rng.choice(whole.xyz, 16):
        cube = np.argsort(np.abs(whole.xyz - centre).max(1))[:8192]
        block = whole.at(rng.choice(cube, 1024, replace=False))
        seen = block.links.count > 0
        first = block.links.first[seen]
        links = Links(seen.astype(np.uint16), block.links.view[first], block.links.uv[first])
        samples.append(replace(block, links=links, maps=maps))
    return samples


@torch.no_grad()
def _textbook_neighbours(x: torch.Tensor, sizes: list[int], k: int) -> torch.Tensor:
    blocks = x.view(len(sizes), sizes[0], -1)
    nearest = (2 * blocks @ blocks.mT - blocks.square().sum(2)[:, None]).topk(k).indices
    return (nearest + sizes[0] * torch.arange(len(sizes), device=x.device)[:, None, None]).flatten(0, 1)


@contextmanager
def _transformer(room: Room, backend: Backend, plain: bool, rooms: int) -> Iterator[tuple[Segmentor, list[Sample]]]:
    """The plain form's samples hold a cached feature for each point where ours hold the maps."""
    torch.manual_seed(0)
    settings = CrseSettings(attention="materialised" if plain else "streaming")
    network = Segmentor(settings, "offsets", CLASSES, MAP_SHAPE[2])
    sample = room.sample
    with ExitStack() as stack:
        if plain:
            features = lift_points(torch.as_tensor(sample.maps), DeviceLinks.of(sample.links, "cpu"), torch.float16)
            sample = replace(sample, maps=features.numpy())
            stack.enter_context(patch("pipeline.models.backbones.crse.tokens.lift_to_voxels", _mean_of_point_features))
            stack.enter_context(patch("pipeline.ops.windows.cosine_discrepancy", _plain_discrepancy))
        if backend.device.type == "cuda":
            sample = pinned(sample)  # as the loader hands it over
        yield network, [sample] * rooms


def _plain_discrepancy(tokens: torch.Tensor, _: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    return discrepancy_reference(tokens, features)


def _mean_of_point_features(
    samples: list[Sample], sizes: list[int], points: Groups, dtype: torch.dtype
) -> torch.Tensor:
    device = points.index.device
    features = torch.cat([torch.as_tensor(each.maps).to(device, non_blocking=True).to(dtype) for each in samples])
    seen = torch.cat([torch.as_tensor(each.links.count > 0, device=device) for each in samples]).to(dtype)
    sums = torch.nn.functional.embedding_bag(points.order, features, points.start[:-1], mode="sum")
    return sums.div_(points.sum(seen).clamp(min=1)[:, None])


def _learner(network: Segmentor, losses: LossSettings, backend: Backend) -> Learner:
    criterion = Criterion(network, losses, torch.full((CLASSES,), 1000), torch.arange(CLASSES) > 1)
    return Learner(network, criterion, TrainingSettings(), 1000, backend)


@contextmanager
def _crse_training(room: Room, plain: bool, backend: Backend) -> Iterator[tuple[Learner, list[Sample]]]:
    with _transformer(room, backend, plain, 4 if backend.device.type == "cuda" else 1) as (network, samples):
        yield _learner(network, LossSettings(), backend), samples


def _peak_gigabytes(learner: Learner, samples: list[Sample]) -> float:
    """On a GPU it is all that torch has reserved, since CUDA graphs keep memory that no tensor holds."""
    if learner.backend.device.type == "cuda":
        for _ in range(GPU_WARM_UPS):
            learner.step(0, samples)
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        learner.step(0, samples)
        return torch.cuda.max_memory_reserved() / 1e9
    learner.step(0, samples)
    with torch.profiler.profile(profile_memory=True) as profile:
        learner.step(0, samples)
    events = sorted(
        (each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"),
        key=lambda each: each.start_ns(),
    )
    batch = [value for each in samples for part in (each, each.links) for value in vars(part).values()]
    resident = 3 * sum(each.nbytes for each in learner.parameters) + sum(getattr(each, "nbytes", 0) for each in batch)
    return (resident + int(np.cumsum([each.nbytes() for each in events]).max())) / 1e9
