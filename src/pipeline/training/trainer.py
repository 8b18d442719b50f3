"""One whole training: from a recipe and prepared scenes to a model's folder."""

import logging
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from pipeline.devices import Backend
from pipeline.errors import some
from pipeline.geometry.identity import scan_identity
from pipeline.inference.card import ModelCard
from pipeline.inference.scene import Scene, ScenePaths
from pipeline.inference.weights import write_model
from pipeline.models.losses import Criterion
from pipeline.models.probe import Probe
from pipeline.models.segmentor import Segmentor
from pipeline.progress import ANNOUNCE
from pipeline.records.labels import LabelSet
from pipeline.records.scans import Scan
from pipeline.settings.compute import ComputeSettings
from pipeline.settings.instances import GroupingSettings
from pipeline.settings.models import BackboneSettings
from pipeline.settings.training import LossSettings, TrainingSettings
from pipeline.store.artifacts import load
from pipeline.store.files import atomically
from pipeline.store.layout import HISTORY
from pipeline.store.tables import write_table
from pipeline.training.batches import Batches
from pipeline.training.checkpoint import Progress
from pipeline.training.distributed import SINGLE_PROCESS, ProcessGroup
from pipeline.training.fine_tuning import StartingModel
from pipeline.training.learner import Learner
from pipeline.training.loop import Validator
from pipeline.training.monitor import Monitor
from pipeline.training.patches import labelled_patches
from pipeline.training.preflight import preflight
from pipeline.training.probing import fit_classifier, measure_features
from pipeline.training.scene_cache import SceneCache
from pipeline.training.stopping import EarlyStopping

log = logging.getLogger(__name__)

LONG_RUN = 200  # steps, from which a preflight is worth its time


@dataclass(frozen=True)
class Recipe:
    backbone: BackboneSettings
    instance_method: str
    losses: LossSettings
    training: TrainingSettings
    labels: LabelSet
    start_from: Path | None = None  # a trained model's folder


@dataclass(frozen=True)
class Scenes:
    """Each by its name."""

    train: dict[str, ScenePaths]
    stop: dict[str, ScenePaths]  # they decide when to stop early
    monitor: dict[str, ScenePaths]  # their scores are only watched


class Trainer:
    def __init__(
        self, recipe: Recipe, scenes: Scenes, compute: ComputeSettings, backend: Backend, scene_bytes: float = math.inf
    ) -> None:
        self.recipe = recipe
        self.scenes = scenes
        self.compute = compute
        self.backend = backend
        self.start = StartingModel(recipe.start_from) if recipe.start_from else None
        cache = SceneCache(list(scenes.train.values()), recipe.backbone.inputs.patch_size, scene_bytes)
        self.batches = Batches(cache, recipe.labels, recipe.backbone, recipe.training)
        self.labels = replace(recipe.labels, has_objects=self.batches.has_objects.tolist())
        self.class_counts = self.batches.survey.class_counts
        maps = Scene.load(cache.paths[0]).maps
        self.map_channels = 0 if maps is None else maps.shape[3]

        start = time.monotonic()
        self.probe = cache.probe = self._fitted_probe() if recipe.backbone.probe else None
        self.probe_seconds = time.monotonic() - start

    def check(self) -> None:
        """Says what the data lacks, and tries a long run's largest batch."""
        if empty := [name for name, count in zip(self.labels.names, self.class_counts, strict=True) if not count]:
            log.warning("%d classes have no training point: %s", len(empty), some(empty))
        if self.recipe.training.patience and not self.scenes.stop:
            log.log(ANNOUNCE, "No early stopping: it needs a labelled third split, or ten training scenes.")
        if self.batches.steps >= LONG_RUN:
            share = math.ceil(self.recipe.training.batch_size / self.compute.processes)
            preflight(self.learner(SINGLE_PROCESS), self.batches, share)

    def learner(self, group: ProcessGroup) -> Learner:
        """At step 0, and the same at every call."""
        recipe = self.recipe
        torch.manual_seed(recipe.training.seed)
        network = Segmentor(recipe.backbone, recipe.instance_method, len(self.labels.names), self.map_channels)
        network.probe = self.probe
        if self.start:
            self.start.copy_into(network, self.labels)
        else:
            network.backbone.load_pretrained()
        class_counts = torch.as_tensor(self.class_counts)
        criterion = Criterion(network, recipe.losses, class_counts, torch.tensor(self.labels.has_objects))
        steps = self.batches.steps
        return Learner(network, criterion, recipe.training, steps, self.backend, self.compute.micro_batch, group)

    def validators(self, grouping: GroupingSettings) -> list[Validator]:
        """`grouping` is for the scores that are watched."""
        backbone = self.recipe.backbone
        validators: list[Validator] = []
        if self.scenes.stop:
            validators.append(EarlyStopping(list(self.scenes.stop.values()), backbone, self.labels))
        if self.scenes.monitor:
            validators.append(Monitor(list(self.scenes.monitor.values()), backbone, self.labels, grouping))
        return validators

    def save(self, folder: Path, key: str, sections: dict[str, Any], learner: Learner, progress: Progress) -> None:
        """`sections` are the settings for the model card."""
        card = ModelCard(
            key=key,
            settings=sections,
            labels=self.labels,
            class_counts=self.class_counts.tolist(),
            map_channels=self.map_channels,
            training=self._summary(progress),
            learned=self._learned_scenes(),
            learned_scans=self._learned_scans(),
            instance_method=self.recipe.instance_method,
        )
        history = [{"step": step, "curve": curve, "value": value} for step, curve, value in progress.history]
        with atomically(folder) as draft:
            write_model(draft, card, learner.result.state_dict())
            write_table(draft / HISTORY, history)

    def _fitted_probe(self) -> Probe:
        seed = self.recipe.training.seed
        torch.manual_seed(seed)
        probe = Probe(self.map_channels, len(self.labels.names), is_linear=not self.recipe.backbone.has_network)
        probe.to(self.backend.device)
        patches = labelled_patches(self.batches.scenes.paths, self.class_counts, seed)
        if self.start:
            self.start.copy_into_probe(probe, self.labels)
        else:
            measure_features(probe, patches)
        fit_classifier(probe, patches, self.backend)
        return probe

    def _learned_scenes(self) -> dict[str, int]:
        """A fine-tuned model has also learned what its start had."""
        earlier = self.start.card.learned if self.start else {}
        return earlier | dict(zip(self.scenes.train, self.batches.survey.vertices, strict=True))

    def _learned_scans(self) -> list[str]:
        earlier = self.start.card.learned_scans if self.start else []
        return sorted({*earlier, *(scan_identity(load(paths["scan"], Scan)) for paths in self.scenes.train.values())})

    def _summary(self, progress: Progress) -> dict[str, Any]:
        return {
            "steps": progress.step,
            "skipped_steps": progress.skipped,
            "seconds": self.probe_seconds + progress.seconds,
            "peak_bytes": self.backend.peak_bytes(),
            "hardware": str(self.backend),
            "int8": self.backend.int8,
            "processes": self.compute.processes,
            "scenes": len(self.scenes.train),
            "stopping_scenes": list(self.scenes.stop),
        }
