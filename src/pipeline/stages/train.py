"""Prepared scenes to a trained model. The model and its checkpoint lie under their key, where no rerun deletes them."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors.torch import save

from pipeline.devices import Backend, choose_backend
from pipeline.errors import some
from pipeline.inference.card import ModelCard, read_card
from pipeline.models import WEIGHTS, build_model
from pipeline.models.losses import Criterion
from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE
from pipeline.records import LabelSet
from pipeline.settings.schema import MODEL_SETTINGS, GroupingSettings, LossSettings, ModelSettings, TrainingSettings
from pipeline.settings.validation import validated
from pipeline.stages.running import write_manifest
from pipeline.store.files import atomically
from pipeline.store.tables import write_table
from pipeline.training.batches import Batches, SceneCache
from pipeline.training.checkpoint import Progress
from pipeline.training.fine_tuning import adopt_weights
from pipeline.training.learner import Learner
from pipeline.training.loop import Loop, Validator
from pipeline.training.monitor import Monitor
from pipeline.training.stopping import EarlyStopping

log = logging.getLogger(__name__)

TENSORBOARD = Path("logs/tensorboard")


def run(job: Job) -> None:
    folder = job.path(job.outputs[0])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):  # a second launch waits, then finds the model done
        if not folder.exists():
            _train(job, folder)
    write_manifest(job, read_card(folder).training)


def _train(job: Job, folder: Path) -> None:
    model = job.setting("model", MODEL_SETTINGS[job.settings["model"]["name"]])
    settings, labels = job.setting("training", TrainingSettings), job.setting("labels", LabelSet)
    compute, backend = job.compute, choose_backend(job.compute.device, job.compute.precision)

    scenes = SceneCache(_scenes(job, "train"), model.cut_size, compute.scene_memory_gb * 1e9)
    batches = Batches(scenes, len(labels.names), model, settings)
    labels = replace(labels, has_objects=labels.has_objects or batches.has_instances.tolist())
    if empty := [name for name, count in zip(labels.names, batches.class_counts, strict=True) if not count]:
        log.warning("%d classes have no training point: %s", len(empty), some(empty))
    map_channels = 0 if scenes[0].maps is None else scenes[0].maps.shape[3]

    torch.manual_seed(settings.seed)
    network = build_model(model, len(labels.names), map_channels, pretrained="start_from" not in job.settings)
    if "start_from" in job.settings:
        adopt_weights(network, labels, job.path(job.settings["start_from"]))
    class_facts = torch.as_tensor(batches.class_counts), torch.tensor(labels.has_objects)
    criterion = Criterion(job.setting("losses", LossSettings), *class_facts, model.voxel_size)
    learner = Learner(network, criterion, settings, batches.steps, backend, compute.micro_batch)

    key, checkpoint = folder.parent.name, folder.parent / "checkpoint.pt"
    events = TENSORBOARD / f"{job.context['experiment']}-{key[:8]}"
    log.log(ANNOUNCE, "Training %s on %s. To watch: tensorboard --logdir %s", model.name, backend, TENSORBOARD)
    validators = _validators(job, model, labels)
    progress = Loop(learner, batches, validators, checkpoint, compute.checkpoint_seconds, events).run()

    sections = {name: section for name, section in job.settings.items() if name != "labels"}
    summary = _summary(job, progress, backend)
    card = ModelCard(key, sections, labels, batches.class_counts.tolist(), map_channels, summary)
    _save_model(folder, card, network, progress)
    checkpoint.unlink(missing_ok=True)


def _scenes(job: Job, role: str) -> list[dict[str, Path]]:
    return [job.paths(item) for item in job.items if item.role == role]


def _validators(job: Job, model: ModelSettings, labels: LabelSet) -> list[Validator]:
    validators: list[Validator] = []
    if stopping := _scenes(job, "stop"):
        validators.append(EarlyStopping(stopping, model, labels))
    elif job.settings["training"]["patience"]:
        log.log(ANNOUNCE, "No early stopping: it needs a labelled third split, or ten training scenes.")
    if monitored := _scenes(job, "monitor"):
        grouping = validated(GroupingSettings, job.context["grouping"], "grouping")
        validators.append(Monitor(monitored, model, labels, grouping))
    return validators


def _summary(job: Job, progress: Progress, backend: Backend) -> dict[str, Any]:
    return {
        "steps": progress.step,
        "skipped_steps": progress.skipped,
        "seconds": progress.seconds,
        "peak_bytes": backend.peak_bytes(),
        "hardware": str(backend),
        "scenes": len(_scenes(job, "train")),
        "stopping_scenes": [item.scene for item in job.items if item.role == "stop"],
    }


def _save_model(folder: Path, card: ModelCard, network: torch.nn.Module, progress: Progress) -> None:
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    history = [{"step": step, "curve": curve, "value": value} for step, curve, value in progress.history]
    with atomically(folder) as draft:
        card.save(draft)
        (draft / WEIGHTS).write_bytes(save(weights))
        write_table(draft / "history.parquet", history)
