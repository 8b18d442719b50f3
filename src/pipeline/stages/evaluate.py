"""Every prediction of a split to its scores: a table by class, whose notes hold the totals."""

import logging
import time
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError, some
from pipeline.geometry.identity import scan_identity
from pipeline.inference.card import ModelCard, read_card
from pipeline.planning.jobs import Job
from pipeline.progress import progress
from pipeline.records.labels import Truth
from pipeline.records.scans import Points, Scan
from pipeline.records.views import Links
from pipeline.scoring.scorer import Scorer
from pipeline.scoring.semantic import averaging_rule, rare_classes, scored_vertices
from pipeline.stages.running import write_manifest
from pipeline.store.artifacts import load, load_prediction
from pipeline.store.tables import write_table

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    start = time.perf_counter()
    card = read_card(job.paths(job.items[0])["model"])
    scorer = Scorer(card.labels)
    learned = []  # the scored scenes that the model was trained on
    scored = seen = 0  # vertices
    for item in progress(job.items, "Scoring"):
        paths = job.paths(item)
        truth = load(paths["truth"], Truth)
        nearest = load(paths["points"], Points).nearest
        scorer.add(truth, load_prediction(paths["prediction"]).at(nearest))
        views = load(paths["links"], Links).count[nearest[scored_vertices(truth)]]
        scored += len(views)
        seen += int(np.count_nonzero(views))
        if card.has_learned(item.scene, len(truth.label), scan_identity(load(paths["scan"], Scan))):
            learned.append(item.scene)
    if not scored:
        raise InputError("No scene of the scored split has a labelled point. Check the labels against the class list.")
    if learned:
        log.warning("The model was trained on the scans of %s, so its scores are contaminated.", some(learned))

    totals = {
        "contaminated": bool(learned),
        "coverage": seen / scored,
        **scorer.scores(rare_classes(card.class_counts)),
        "averaging": averaging_rule(card.labels),
    }
    write_table(job.path(job.outputs[0]), _by_class(card, scorer), totals)
    write_manifest(job, {"seconds": time.perf_counter() - start})


def _by_class(card: ModelCard, scorer: Scorer) -> dict[str, Any]:
    labels = card.labels
    return {
        "name": labels.names,
        "id": labels.ids,
        "group": labels.groups or pa.nulls(len(labels.names), pa.string()),
        "rare": rare_classes(card.class_counts),
        "training_points": card.class_counts,
        **{name: pa.array(values, from_pandas=True) for name, values in scorer.per_class().items()},  # NaN as null
        "predicted_as": scorer.top_1[:, :-1].tolist(),
    }
