"""The model of labelling by words. It has no weights: its card holds its settings and the classes."""

from dataclasses import replace

import numpy as np

from pipeline.inference.card import ModelCard
from pipeline.planning.jobs import Job
from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.stages.running import write_manifest
from pipeline.store.artifacts import load
from pipeline.store.files import atomically


def run(job: Job) -> None:
    """The truth only says which classes are rare and which have objects, as scoring needs to know."""
    folder, labels = job.path(job.outputs[0]), job.setting("labels", LabelSet)
    vertices, in_objects = np.zeros((2, len(labels.names)), np.int64)
    for item in job.items:
        truth = load(job.paths(item)["truth"], Truth)
        is_labelled = truth.label != NO_LABEL
        vertices += np.bincount(truth.label[is_labelled], minlength=len(vertices))
        in_objects += np.bincount(truth.label[is_labelled & (truth.instance > 0)], minlength=len(vertices))
    labels = replace(labels, has_objects=labels.has_objects or (in_objects > 0).tolist())
    settings = {name: section for name, section in job.settings.items() if name != "labels"}
    card = ModelCard(folder.parent.name, settings, labels, vertices.tolist(), map_channels=0, training={})
    if not folder.exists():
        with atomically(folder) as draft:
            card.save(draft)
    write_manifest(job, {})
