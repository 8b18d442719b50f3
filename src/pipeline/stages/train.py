"""Prepared scenes to a trained model. The model and its checkpoint lie under their key, where no rerun deletes them."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from pipeline.devices import Backend, choose_backend
from pipeline.errors import InputError, some
from pipeline.inference.card import HISTORY, ModelCard, read_card
from pipeline.inference.weights import write_model
from pipeline.models import build_model
from pipeline.models.losses import Criterion
from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE
from pipeline.records.labels import LabelSet
from pipeline.settings.experiment import MODEL_SETTINGS
from pipeline.settings.models import GroupingSettings, LossSettings, ModelSettings, TrainingSettings
from pipeline.settings.validation import validated
from pipeline.settings.words import WordsSettings
from pipeline.stages.processes import deadline, follow_first, helpers, rank, requeue
from pipeline.stages.running import job_threads, write_manifest
from pipeline.store.files import atomically, remove_drafts
from pipeline.store.tables import write_table
from pipeline.training.batches import Batches, SceneCache
from pipeline.training.checkpoint import Progress
from pipeline.training.fine_tuning import adopt_weights
from pipeline.training.learner import Learner
from pipeline.training.loop import Loop, OutOfTimeError, Validator
from pipeline.training.monitor import Monitor
from pipeline.training.preflight import preflight
from pipeline.training.stopping import EarlyStopping
from pipeline.training.team import ALONE, Team

log = logging.getLogger(__name__)

TENSORBOARD = Path("logs/tensorboard")
CHECKPOINT = "checkpoint.pt"
LONG_RUN = 200  # steps


def run(job: Job) -> None:
    folder, processes = job.path(job.outputs[0]), job.compute.processes
    if rank():
        with suppress(OutOfTimeError):
            _train(job, follow_first())
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):  # a second launch waits, then finds the model done
        remove_drafts(folder.parent)
        if not folder.exists():
            _require_enough(job)
            torch.set_num_threads(max(1, job_threads() // processes))
            with helpers(processes - 1, torch.get_num_threads()) as meeting:
                try:
                    _train(job, meeting)
                except OutOfTimeError:
                    log.log(ANNOUNCE, "The time limit is near. Saved; the training goes on when the job is requeued.")
                    requeue()
        (folder.parent / CHECKPOINT).unlink(missing_ok=True)
    write_manifest(job, read_card(folder).training)


def _require_enough(job: Job) -> None:
    processes, batch_size = job.compute.processes, job.settings["training"]["batch_size"]
    cards = torch.cuda.device_count() if choose_backend(job.compute.device).device.type == "cuda" else processes
    if processes > min(batch_size, cards):
        limit = f"training.batch_size is {batch_size}" if processes > batch_size else f"{cards} GPUs are visible"
        raise InputError(f"compute.processes is {processes}, but {limit}. Lower it.")


def _train(job: Job, meeting: Path) -> None:
    folder, model = job.path(job.outputs[0]), job.setting("model", MODEL_SETTINGS[job.settings["model"]["name"]])
    assert not isinstance(model, WordsSettings)
    settings, labels = job.setting("training", TrainingSettings), job.setting("labels", LabelSet)
    compute, backend = job.compute, choose_backend(job.compute.device, job.compute.precision, gpu=rank())
    scenes = SceneCache(_scenes(job, "train"), model.cut_size, compute.scene_memory_gb * 1e9)
    batches = Batches(scenes, labels, model, settings)
    labels = replace(labels, has_objects=batches.has_objects.tolist())
    class_counts = batches.survey.class_counts
    if empty := [name for name, count in zip(labels.names, class_counts, strict=True) if not count]:
        log.warning("%d classes have no training point: %s", len(empty), some(empty))
    map_channels = 0 if scenes[0].maps is None else scenes[0].maps.shape[3]

    def learner(team: Team) -> Learner:
        torch.manual_seed(settings.seed)
        network = build_model(model, len(labels.names), map_channels, pretrained="start_from" not in job.settings)
        if "start_from" in job.settings:
            adopt_weights(network, labels, job.path(job.settings["start_from"]))
        class_facts = torch.as_tensor(class_counts), torch.tensor(labels.has_objects)
        criterion = Criterion(job.setting("losses", LossSettings), *class_facts, model.voxel_size)
        return Learner(network, criterion, settings, batches.steps, backend, compute.micro_batch, team)

    if batches.steps >= LONG_RUN:
        preflight(learner(ALONE), batches, math.ceil(settings.batch_size / compute.processes))
    team, key = Team.join(rank(), compute.processes, meeting, backend), folder.parent.name
    events = TENSORBOARD / f"{job.context['experiment']}-{key[:8]}"
    log.log(ANNOUNCE, "Training %s on %s. To watch: tensorboard --logdir %s", model.name, backend, TENSORBOARD)
    validators, checkpoint = _validators(job, model, labels), folder.parent / CHECKPOINT
    loop = Loop(learner(team), batches, validators, checkpoint, compute.checkpoint_seconds, events, deadline())
    progress = loop.run()
    team.leave()
    if team.rank == 0:
        sections = {
            name: section for name, section in job.settings.items() if name not in ("labels", "instance_method")
        }
        summary, learned = _summary(job, progress, backend), _learned(job, batches.survey.vertices)
        card = ModelCard(key, sections, labels, class_counts.tolist(), map_channels, summary, learned=learned)
        _save_model(folder, card, loop.learner.result, progress)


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


def _learned(job: Job, vertices: list[int]) -> dict[str, int]:
    """A fine-tuned model has also learned what its start had."""
    earlier = read_card(job.path(job.settings["start_from"])).learned if "start_from" in job.settings else {}
    return earlier | dict(zip((item.scene for item in job.items if item.role == "train"), vertices, strict=True))


def _summary(job: Job, progress: Progress, backend: Backend) -> dict[str, Any]:
    return {
        "steps": progress.step,
        "skipped_steps": progress.skipped,
        "seconds": progress.seconds,
        "peak_bytes": backend.peak_bytes(),
        "hardware": str(backend),
        "processes": job.compute.processes,
        "scenes": len(_scenes(job, "train")),
        "stopping_scenes": [item.scene for item in job.items if item.role == "stop"],
    }


def _save_model(folder: Path, card: ModelCard, network: torch.nn.Module, progress: Progress) -> None:
    history = [{"step": step, "curve": curve, "value": value} for step, curve, value in progress.history]
    with atomically(folder) as draft:
        write_model(draft, card, network.state_dict())
        write_table(draft / HISTORY, history)
