"""The stream of training batches. A batch is a function of the seed and its step, so resuming needs no data state."""

import math
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pipeline.inference.scene import Scene
from pipeline.models.base import pinned
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL, LabelSet
from pipeline.records.samples import Sample
from pipeline.settings.models import ModelSettings, TrainingSettings
from pipeline.training.augmentation import augment, randomly_turned
from pipeline.training.composition import overlaid, pasted
from pipeline.training.survey import ScenePaths, Survey
from pipeline.training.team import ALONE, Team

# Blocks are shuffled, mixed and pasted within this many scenes at a time, so that a scene is loaded once an epoch.
SHUFFLED_SCENES = 16
MOST_PASTED = 60_000  # points in one sample


class SceneCache:
    """The most recently used scenes, up to a budget of bytes. Threads that want the same scene load it once."""

    def __init__(self, paths: Sequence[ScenePaths], cut_size: int | None, budget: float) -> None:
        self.paths, self.cut_size, self.budget = paths, cut_size, budget
        self.scenes: OrderedDict[int, Scene] = OrderedDict()
        self.lock, self.loading = threading.Lock(), [threading.Lock() for _ in paths]

    def __getitem__(self, index: int) -> Scene:
        with self.loading[index]:
            scene = self.scenes.get(index) or Scene.load(self.paths[index], self.cut_size)
            with self.lock:
                is_new, self.scenes[index] = index not in self.scenes, scene
                self.scenes.move_to_end(index)
                while is_new and sum(kept.nbytes for kept in self.scenes.values()) > self.budget:
                    self.scenes.popitem(last=False)
        return scene


class Batches:
    def __init__(self, scenes: SceneCache, labels: LabelSet, model: ModelSettings, settings: TrainingSettings) -> None:
        self.scenes, self.model, self.settings = scenes, model, settings
        self.survey = Survey(scenes.paths, len(labels.names))
        self.has_objects = np.array(labels.has_objects or self.survey.has_instances)
        objects = np.bincount(np.concatenate(self.survey.objects)[:, 1], minlength=len(labels.names))
        # An object's weight, such that a class is pasted in inverse proportion to the root of its points.
        self._rarity = self.has_objects / (objects * np.sqrt(self.survey.class_counts)).clip(1)
        self.epoch_size = sum(map(len, self.survey.blocks))
        self.steps = settings.steps or math.ceil((settings.epochs or 0) * self.epoch_size / settings.batch_size)
        self._order = lru_cache(4)(self._shuffle)

    def from_step(self, first: int, workers: int, pin: bool = False, team: Team = ALONE) -> Iterator[list[Sample]]:
        """With `workers`, threads prepare the coming batches while the caller computes."""

        def prepare(position: int) -> Sample:
            return pinned(self.sample(position)) if pin else self.sample(position)

        size, steps = self.settings.batch_size, range(first, self.steps)
        positions = ([step * size + slot for slot in team.share(size)] for step in steps)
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

    def sample(self, position: int) -> Sample:
        settings, rng = self.settings, np.random.default_rng([self.settings.seed, 1, position])
        order = self._order(position // self.epoch_size)
        index, block, pool = order[position % self.epoch_size]
        if not settings.augment:
            return self._cut(index, block, rng)[0]
        near = order[slice(*np.searchsorted(order[:, 2], (pool, pool + 1))), :2]
        if settings.mix and rng.random() < settings.mix:
            halves = [self._cut(a, b, rng, halved=True) for a, b in ((index, block), rng.choice(near))]
            sample, share = overlaid([randomly_turned(half, rng) for half, _ in halves]), halves[0][1]
        else:
            sample, share = self._cut(index, block, rng)
        if settings.paste:
            sample = pasted(sample, self._rare_objects(np.unique(near[:, 0]), share, rng), self.model.voxel_size, rng)
        return augment(sample, settings, self.model.voxel_size, rng)

    def largest(self, cropped: bool = True) -> Sample:
        """The largest block, as training or else as prediction takes it."""
        _, index, block = self.survey.largest
        if not cropped:
            scene = self.scenes[index]
            return scene.sample(scene.blocks.members[scene.blocks.span(block)][: self.model.block_points])
        sample = self._cut(index, block, np.random.default_rng(0))[0]
        if not (self.settings.augment and self.settings.paste):
            return sample
        copy = sample.at(np.argsort(sample.xyz[:, 0])[:MOST_PASTED])  # it stands for the objects, in voxels of its own
        return overlaid([sample, replace(copy, xyz=copy.xyz + np.ptp(sample.xyz, axis=0))])

    def _cut(self, index: int, block: int, rng: np.random.Generator, halved: bool = False) -> tuple[Sample, float]:
        """A block, cropped around a labelled point and then thinned; and the share of points that thinning left."""
        scene, largest = self.scenes[index], self.survey.largest[0]
        members = scene.blocks.members[scene.blocks.span(block)]
        budget = min(self.settings.crop_points or largest, largest) >> halved
        if len(members) > budget:
            centre = scene.xyz[rng.choice(members[scene.targets["label"][members] != NO_LABEL])]
            away = scene.xyz.take(members, 0) - centre
            members = members[np.sort(np.argpartition(np.einsum("nj,nj->n", away, away), budget)[:budget])]
        count = min(len(members), (self.model.block_points or largest) >> halved)
        return scene.sample(_some_of(members, count, rng)), count / len(members)

    def _rare_objects(self, indices: Array, share: float, rng: np.random.Generator) -> list[Sample]:
        scene_of = np.repeat(indices, [len(self.survey.objects[index]) for index in indices])
        instance, label = np.concatenate([self.survey.objects[index] for index in indices]).T
        weight, objects = self._rarity[label], []
        for _ in range(rng.integers(2 * self.settings.paste + 1) if weight.any() else 0):
            pick = rng.choice(len(weight), p=weight / weight.sum())
            scene = self.scenes[scene_of[pick]]
            members = np.flatnonzero(scene.targets["instance"] == instance[pick])
            objects.append(randomly_turned(scene.sample(_some_of(members, math.ceil(share * len(members)), rng)), rng))
        return objects[: np.searchsorted(np.cumsum([len(each.xyz) for each in objects]), MOST_PASTED)]

    def _shuffle(self, epoch: int) -> Array:
        """(epoch_size, 3) rows of scene, block and pool."""
        rng, blocks = np.random.default_rng([self.settings.seed, 0, epoch]), self.survey.blocks
        pools = np.array_split(rng.permutation(len(blocks)), math.ceil(len(blocks) / SHUFFLED_SCENES))
        rows = ([(each, block, pool) for each in own for block in blocks[each]] for pool, own in enumerate(pools))
        return np.concatenate([rng.permutation(np.array(each, np.int64).reshape(-1, 3)) for each in rows])


def _some_of(members: Array, count: int, rng: np.random.Generator) -> Array:
    return members if count == len(members) else rng.choice(members, count, replace=False)
