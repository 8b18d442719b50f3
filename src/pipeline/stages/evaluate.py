"""Every prediction of a split to its scores: a table by class, whose notes hold the totals."""

import logging
import time

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.geometry.identity import scan_identity
from pipeline.inference.card import read_card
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
    start, card = time.perf_counter(), read_card(job.paths(job.items[0])["model"])
    labels, scorer, seen, scored = card.labels, Scorer(card.labels), 0, 0
    learned = 0
    for item in progress(job.items, "Scoring"):
        paths = job.paths(item)
        truth, nearest = load(paths["truth"], Truth), load(paths["points"], Points).nearest
        scorer.add(truth, load_prediction(paths["prediction"]).at(nearest))
        learned += card.has_learned(item.scene, len(truth.label), scan_identity(load(paths["scan"], Scan)))
        views = load(paths["links"], Links).count[nearest[scored_vertices(truth)]]
        seen, scored = seen + int(np.count_nonzero(views)), scored + len(views)
    if not scored:
        raise InputError("No scene of the scored split has a labelled point. Check the labels against the class list.")

    if learned:
        log.warning("The model was trained on %d of the scored scenes, so its scores are contaminated.", learned)
    rare = rare_classes(card.class_counts)
    columns = {
        "name": labels.names,
        "id": labels.ids,
        "group": labels.groups or pa.nulls(len(rare), pa.string()),
        "rare": rare,
        "training_points": card.class_counts,
        **{name: pa.array(values, from_pandas=True) for name, values in scorer.per_class().items()},  # NaN as null
        "predicted_as": scorer.top_1[:, :-1].tolist(),
    }
    totals = {"contaminated": learned > 0, "coverage": seen / scored, **scorer.scores(rare)}
    totals["averaging"] = averaging_rule(labels)
    write_table(job.path(job.outputs[0]), columns, totals)
    write_manifest(job, {"seconds": time.perf_counter() - start})
