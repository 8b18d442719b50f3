"""Prepared scenes to a trained model. The model and its checkpoint lie under their key, where no rerun deletes them."""

import logging
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock
from safetensors.torch import save

from pipeline.devices import choose_backend
from pipeline.errors import some
from pipeline.inference.card import ModelCard, read_card
from pipeline.models import WEIGHTS, build_model
from pipeline.models.losses import Criterion
from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE
from pipeline.records import LabelSet
from pipeline.settings.schema import MODEL_SETTINGS, GroupingSettings, LossSettings, TrainingSettings
from pipeline.settings.validation import validated
from pipeline.stages.running import write_manifest
from pipeline.store.files import atomically
from pipeline.store.tables import write_table
from pipeline.training.batches import Batches, SceneCache
from pipeline.training.learner import Learner
from pipeline.training.loop import Loop, Validator
from pipeline.training.monitor import Monitor
from pipeline.training.stopping import EarlyStopping

log = logging.getLogger(__name__)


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
    scenes = {
        role: [job.paths(item) for item in job.items if item.role == role] for role in ("train", "stop", "monitor")
    }

    cache = SceneCache(scenes["train"], model.cut_size, compute.scene_memory_gb * 1e9)
    batches = Batches(cache, len(labels.names), model, settings)
    labels = replace(labels, has_objects=labels.has_objects or batches.has_instances.tolist())
    if empty := [name for name, count in zip(labels.names, batches.class_counts, strict=True) if not count]:
        log.warning("%d classes have no training point: %s", len(empty), some(empty))
    map_channels = 0 if cache[0].maps is None else cache[0].maps.shape[3]

    torch.manual_seed(settings.seed)
    network = build_model(model, len(labels.names), map_channels, pretrained=True)
    class_facts = torch.as_tensor(batches.class_counts), torch.tensor(labels.has_objects)
    criterion = Criterion(job.setting("losses", LossSettings), *class_facts, model.voxel_size)
    learner = Learner(network, criterion, settings, batches.steps, backend, compute.micro_batch)

    validators: list[Validator] = []
    if scenes["stop"]:
        validators.append(EarlyStopping(scenes["stop"], model, labels))
    elif settings.patience:
        log.log(ANNOUNCE, "No early stopping: it needs a labelled third split, or ten training scenes.")
    if scenes["monitor"]:
        validators.append(
            Monitor(scenes["monitor"], model, labels, validated(GroupingSettings, job.context["grouping"], ""))
        )

    key, checkpoint = folder.parent.name, folder.parent / "checkpoint.pt"
    events = Path("logs", "tensorboard", f"{job.context['experiment']}-{key[:8]}")
    log.log(
        ANNOUNCE,
        "Training %s on %s for %d steps; watch with: tensorboard --logdir %s",
        model.name,
        backend,
        batches.steps,
        events.parent,
    )
    progress = Loop(learner, batches, validators, checkpoint, compute.checkpoint_seconds, events).run()

    summary = {
        "steps": progress.step,
        "skipped_steps": progress.skipped,
        "seconds": progress.seconds,
        "peak_bytes": backend.peak_bytes(),
        "hardware": str(backend),
        "scenes": len(scenes["train"]),
        "stopping_scenes": [item.scene for item in job.items if item.role == "stop"],
    }
    sections = {name: section for name, section in job.settings.items() if name != "labels"}
    with atomically(folder) as draft:
        ModelCard(key, sections, labels, batches.class_counts.tolist(), map_channels, summary).save(draft)
        (draft / WEIGHTS).write_bytes(
            save({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
        )
        write_table(
            draft / "history.parquet",
            [dict(zip(("step", "curve", "value"), row, strict=True)) for row in progress.history],
        )
    checkpoint.unlink(missing_ok=True)
