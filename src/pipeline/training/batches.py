"""The stream of training batches. A batch is a function of the seed and its step, so resuming needs no data state."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import torch

from pipeline.inference.scene import Scene
from pipeline.models.batching import pinned
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet
from pipeline.records.samples import Sample
from pipeline.settings.models import BackboneSettings
from pipeline.settings.training import TrainingSettings
from pipeline.training.augmentation import augment, randomly_turned
from pipeline.training.composition import overlaid, pasted
from pipeline.training.distributed import SINGLE_PROCESS, ProcessGroup
from pipeline.training.scene_cache import SceneCache
from pipeline.training.schedule import total_steps
from pipeline.training.survey import Survey

# Blocks are shuffled, mixed and pasted within a pool of scenes, so that a scene is loaded once an epoch. A pool is as
# large as memory allows, since a network that sees the same few rooms for many steps forgets the others.
POOL_BYTES = 3e9
FEWEST_IN_POOL = 16
MAX_PASTED_POINTS = 60_000  # in one sample
ORDER_STREAM = 0  # these two keep the seed's random streams apart
SAMPLE_STREAM = 1
HOST = torch.device("cpu")


class Batches:
    def __init__(
        self, scenes: SceneCache, labels: LabelSet, backbone: BackboneSettings, settings: TrainingSettings
    ) -> None:
        self.scenes = scenes
        self.backbone = backbone
        self.settings = settings
        self.survey = Survey(scenes.paths, len(labels.names))
        self.has_objects = np.array(labels.has_objects or self.survey.has_instances)
        objects = np.bincount(np.concatenate(self.survey.objects)[:, 1], minlength=len(labels.names))
        # An object's weight, such that a class is pasted in inverse proportion to the root of its points.
        self._rarity = self.has_objects / (objects * np.sqrt(self.survey.class_counts)).clip(1)
        self.epoch_size = sum(map(len, self.survey.blocks))
        self.steps = total_steps(settings, self.epoch_size) if backbone.has_network else 0
        self._order = lru_cache(4)(self._shuffle)

    def from_step(
        self, first: int, workers: int, device: torch.device = HOST, group: ProcessGroup = SINGLE_PROCESS
    ) -> Iterator[list[Sample]]:
        """With `workers`, threads prepare the coming batches while the caller computes on `device`."""
        sends_ahead = device != HOST and self.backbone.inputs.max_points is None  # it pays only for whole rooms

        def prepare(position: int) -> Sample:
            return pinned(self.sample(position, device).with_used_views()) if sends_ahead else self.sample(position)

        size = self.settings.batch_size
        positions = ([step * size + slot for slot in group.share(size)] for step in range(first, self.steps))
        if not workers:
            yield from (list(map(prepare, each)) for each in positions)
            return
        with ThreadPoolExecutor(workers) as pool:
            ahead: deque[Iterator[Sample]] = deque()
            for each in positions:
                ahead.append(pool.map(prepare, each))
                if len(ahead) > 1 + workers // size:
                    yield list(ahead.popleft())
            yield from map(list, ahead)

    def sample(self, position: int, device: torch.device = HOST) -> Sample:
        """The sample at this place in the whole training's stream."""
        settings = self.settings
        rng = np.random.default_rng([settings.seed, SAMPLE_STREAM, position])
        order = self._order(position // self.epoch_size)
        scene, block, pool = order[position % self.epoch_size]
        if not settings.augment:
            return self._cut(scene, block, rng)[0]

        same_pool = order[slice(*np.searchsorted(order[:, 2], (pool, pool + 1))), :2]
        if settings.mix and rng.random() < settings.mix:
            sample, density = self._mixed(scene, block, same_pool, rng)
        else:
            sample, density = self._cut(scene, block, rng)
        if settings.paste:
            objects = self._rare_objects(np.unique(same_pool[:, 0]), density, rng)
            sample = pasted(sample, objects, self.backbone.voxel_size, rng)
        return augment(sample, settings, self.backbone.voxel_size, rng, device)

    def largest(self, cropped: bool = True) -> Sample:
        """The largest block, as training or else as prediction takes it."""
        largest = self.survey.largest
        if not cropped:
            scene = self.scenes[largest.scene]
            members = scene.blocks.members[scene.blocks.span(largest.block)]
            return scene.sample(members[: self.backbone.inputs.max_points])
        sample = self._cut(largest.scene, largest.block, np.random.default_rng(0))[0]
        if not (self.settings.augment and self.settings.paste):
            return sample
        # A part of it stands for the pasted objects, in voxels of its own.
        copy = sample.at(np.argsort(sample.xyz[:, 0])[:MAX_PASTED_POINTS])
        return overlaid([sample, replace(copy, xyz=copy.xyz + np.ptp(sample.xyz, axis=0))])

    def _cut(self, index: int, block: int, rng: np.random.Generator, parts: int = 1) -> tuple[Sample, float]:
        """A block, cropped and then thinned to one of `parts` of a sample; and the share that thinning left."""
        scene = self.scenes[index]
        largest = self.survey.largest.points
        members = scene.blocks.members[scene.blocks.span(block)]
        members = _cropped(scene, members, min(self.settings.crop_points or largest, largest) // parts, rng)
        count = min(len(members), (self.backbone.inputs.max_points or largest) // parts)
        return scene.sample(_some_of(members, count, rng)), count / len(members)

    def _mixed(self, scene: int, block: int, others: Array, rng: np.random.Generator) -> tuple[Sample, float]:
        other_scene, other_block = rng.choice(others)
        first, density = self._cut(scene, block, rng, parts=2)
        second, _ = self._cut(other_scene, other_block, rng, parts=2)
        return overlaid([randomly_turned(first, rng), randomly_turned(second, rng)]), density

    def _rare_objects(self, scenes: Array, density: float, rng: np.random.Generator) -> list[Sample]:
        """Objects from these scenes, thinned as the sample was that they will join."""
        by_scene = [self.survey.objects[index] for index in scenes]
        scene_of = np.repeat(scenes, [len(rows) for rows in by_scene])
        instance, label = np.concatenate(by_scene).T
        weight = self._rarity[label]
        if not weight.any():
            return []
        objects = []
        for _ in range(rng.integers(2 * self.settings.paste + 1)):
            pick = rng.choice(len(weight), p=weight / weight.sum())
            scene = self.scenes[scene_of[pick]]
            members = np.flatnonzero(scene.targets["instance"] == instance[pick])
            members = _some_of(members, math.ceil(density * len(members)), rng)
            objects.append(randomly_turned(scene.sample(members), rng))
        points_so_far = np.cumsum([len(each.xyz) for each in objects])
        return objects[: np.searchsorted(points_so_far, MAX_PASTED_POINTS)]

    @cached_property
    def _pools(self) -> int:
        """The first scene shows how many bytes go with a vertex."""
        vertices = self.survey.vertices
        total_bytes = self.scenes[0].nbytes * sum(vertices) / vertices[0]
        return min(math.ceil(total_bytes / POOL_BYTES), math.ceil(len(vertices) / FEWEST_IN_POOL))

    def _shuffle(self, epoch: int) -> Array:
        """(epoch_size, 3) rows of scene, block and pool."""
        rng = np.random.default_rng([self.settings.seed, ORDER_STREAM, epoch])
        blocks = self.survey.blocks
        pools = np.array_split(rng.permutation(len(blocks)), self._pools)
        shuffled = []
        for pool, scenes in enumerate(pools):
            rows = [(scene, block, pool) for scene in scenes for block in blocks[scene]]
            shuffled.append(rng.permutation(np.array(rows, np.int64).reshape(-1, 3)))
        return np.concatenate(shuffled)


def _cropped(scene: Scene, members: Array, budget: int, rng: np.random.Generator) -> Array:
    """The members that lie nearest to a labelled one."""
    if len(members) <= budget:
        return members
    centre = scene.xyz[rng.choice(members[scene.targets["label"][members] != NO_LABEL])]
    away = scene.xyz.take(members, 0) - centre
    nearest = np.argpartition(np.einsum("nj,nj->n", away, away), budget)[:budget]
    return members[np.sort(nearest)]


def _some_of(members: Array, count: int, rng: np.random.Generator) -> Array:
    return members if count == len(members) else rng.choice(members, count, replace=False)
