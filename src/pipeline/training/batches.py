"""The stream of training batches. A batch is a function of the seed and its step, so resuming needs no data state."""

import math
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.errors import InputError
from pipeline.inference.scene import Scene
from pipeline.models.base import pinned
from pipeline.progress import progress
from pipeline.records import NO_LABEL, Array, Blocks, Points, Sample, Truth
from pipeline.settings.schema import ModelSettings, TrainingSettings
from pipeline.store.artifacts import load
from pipeline.training.augmentation import augment
from pipeline.training.team import ALONE, Team

ScenePaths = Mapping[str, Path]

SHUFFLED_SCENES = 16  # blocks are shuffled within this many scenes at a time, so that a scene is loaded once an epoch
MIN_BLOCK_POINTS = 32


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
    def __init__(self, scenes: SceneCache, classes: int, model: ModelSettings, settings: TrainingSettings) -> None:
        self.scenes, self.model, self.settings = scenes, model, settings
        self.class_counts, self.has_instances = np.zeros(classes, np.int64), np.zeros(classes, bool)
        self._largest = 0, 0, 0  # points, scene and block
        self.blocks = [
            self._survey(index, paths) for index, paths in enumerate(progress(scenes.paths, "Counting labels"))
        ]
        self.epoch_size = sum(map(len, self.blocks))
        if not self.epoch_size:
            raise InputError(
                f"No training block has {MIN_BLOCK_POINTS} points and a label. "
                "Check the labels against the class list, and that the scans are in metres."
            )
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
        rng = np.random.default_rng([self.settings.seed, 1, position])
        index, block = self._order(position // self.epoch_size)[position % self.epoch_size]
        return self._cut(index, block, rng)

    def largest(self, cropped: bool = True) -> Sample:
        """The largest block, as training or else as prediction takes it."""
        _, index, block = self._largest
        if cropped:
            return self._cut(index, block, np.random.default_rng(0))
        scene = self.scenes[index]
        return scene.sample(scene.blocks.members[scene.blocks.span(block)][: self.model.block_points])

    def _cut(self, index: int, block: int, rng: np.random.Generator) -> Sample:
        scene = self.scenes[index]
        members = self._crop(scene, scene.blocks.members[scene.blocks.span(block)], rng)
        if self.model.block_points and len(members) > self.model.block_points:
            members = rng.choice(members, self.model.block_points, replace=False)
        sample = scene.sample(members)
        return augment(sample, self.model.voxel_size, rng) if self.settings.augment else sample

    def _crop(self, scene: Scene, members: Array, rng: np.random.Generator) -> Array:
        """The points nearest to a labelled one."""
        budget = self.settings.crop_points
        if budget is None or len(members) <= budget:
            return members
        centre = scene.xyz[rng.choice(members[scene.targets["label"][members] != NO_LABEL])]
        away = scene.xyz.take(members, 0) - centre
        return members[np.sort(np.argpartition(np.einsum("nj,nj->n", away, away), budget)[:budget])]

    def _survey(self, index: int, paths: ScenePaths) -> Array:
        """Count a scene's labels, and return the blocks that have something to teach."""
        truth, blocks = load(paths["truth"], Truth), load(paths["blocks"], Blocks)
        labelled = truth.label != NO_LABEL
        self.class_counts += np.bincount(truth.label[labelled], minlength=len(self.class_counts))
        self.has_instances[truth.label[labelled & (truth.instance > 0)]] = True
        teaches = np.logical_or.reduceat(
            labelled[load(paths["points"], Points).vertex[blocks.members]], blocks.start[:-1]
        )
        sizes = np.diff(blocks.start) * teaches
        self._largest = max(self._largest, (int(sizes.max()), index, int(sizes.argmax())))
        return np.flatnonzero(sizes >= MIN_BLOCK_POINTS)

    def _shuffle(self, epoch: int) -> Array:
        """(epoch_size, 2) rows of scene and block."""
        rng = np.random.default_rng([self.settings.seed, 0, epoch])
        pools = np.array_split(rng.permutation(len(self.blocks)), math.ceil(len(self.blocks) / SHUFFLED_SCENES))
        rows = ([(scene, block) for scene in pool for block in self.blocks[scene]] for pool in pools)
        return np.concatenate([rng.permutation(np.array(pool, np.int64).reshape(-1, 2)) for pool in rows])
