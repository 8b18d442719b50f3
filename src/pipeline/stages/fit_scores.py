"""A trained model to a copy that also has learned scores. It keeps the training's key, and can stand in for it."""

import shutil
import time
from dataclasses import replace

from pipeline.devices import choose_backend
from pipeline.inference.card import HISTORY, read_card
from pipeline.inference.predictor import Predictor
from pipeline.inference.weights import read_weights, write_model
from pipeline.planning.jobs import Job
from pipeline.settings.models import GroupingSettings
from pipeline.stages.running import write_manifest
from pipeline.store.files import atomically
from pipeline.training.batches import Batches, SceneCache
from pipeline.training.ranking import fit_ranker


def run(job: Job) -> None:
    start, trained, folder = time.perf_counter(), job.paths(job.items[0])["model"], job.path(job.outputs[0])
    if not folder.exists():
        card, backend = read_card(trained), choose_backend(job.compute.device, job.compute.precision)
        grouping = replace(job.setting("grouping", GroupingSettings), scores="rule")
        predictor = Predictor.load(trained, grouping, backend)
        scenes = SceneCache(list(map(job.paths, job.items)), None, job.compute.scene_memory_gb * 1e9)
        ranker = fit_ranker(predictor, Batches(scenes, card.labels, predictor.settings, card.experiment.training))
        with atomically(folder) as draft:
            write_model(draft, card, read_weights(trained), vars(ranker) if ranker else None)
            shutil.copyfile(trained / HISTORY, draft / HISTORY)
    write_manifest(job, {"seconds": time.perf_counter() - start})
