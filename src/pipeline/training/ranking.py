"""Fitting the learned scores, on the masks that a trained network finds in fresh augmented training samples."""

import logging
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from pipeline.inference.candidates import Candidates, find_candidates
from pipeline.inference.predictor import Predictor
from pipeline.inference.ranker import Ranker, measure
from pipeline.inference.voting import vote_once
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL
from pipeline.records.samples import Sample
from pipeline.training.batches import Batches

log = logging.getLogger(__name__)

SAMPLED_SHARE, SAMPLES = 0.1, (16, 1000)  # of the training's samples, within these bounds
FEWEST_MASKS = 200
IOU_RAMP = 0.3, 0.95  # over which a mask's target rises from 0 to 1, as AP's thresholds do
SWALLOWING = 0.6  # what a mask loses by holding a second object, which NMS would then never find
KNOWN_SHARE = 0.5  # a mask with fewer labelled points says nothing, in AP or here
RIDGE, NEWTON_STEPS = 2.0, 12


def fit_ranker(predictor: Predictor, batches: Batches) -> Ranker | None:
    """None if the network finds too few masks to learn from."""
    trained_on, grouping, rows = batches.steps * batches.settings.batch_size, predictor.grouping, []
    for position in progress(range(int(np.clip(SAMPLED_SHARE * trained_on, *SAMPLES))), "Grouping samples"):
        sample = batches.sample(trained_on + position)
        votes = vote_once(predictor.network, sample, predictor.backend)
        if found := find_candidates(sample.xyz, votes, batches.has_objects, grouping, batches.model.voxel_size):
            target, is_known = mask_targets(found, sample, batches.has_objects)
            rows.append([each[is_known] for each in (measure(found, grouping), found.by_class.argmax(1), target)])
    if (count := sum(len(row[0]) for row in rows)) < FEWEST_MASKS:
        log.warning("The model finds %d masks in training samples, too few to learn scores from.", count)
        return None
    measures, label, target = map(np.concatenate, zip(*rows, strict=True))
    return _fitted(measures, label, target, len(batches.has_objects))


def _fitted(measures: Array, label: Array, target: Array, classes: int) -> Ranker:
    """Ridge logistic regression. It has one optimum, so the scores need no seed."""
    sizes, good = (np.bincount(label, each, classes) for each in (target * measures[:, 0], target))
    usual_size = (sizes + measures[:, 0].mean()) / (good + 1)
    ranker = Ranker(usual_size, measures.mean(0), measures.std(0) + 1e-3, np.zeros(0))
    terms = ranker.terms(measures, label)
    weight = np.zeros(terms.shape[1])
    for _ in range(NEWTON_STEPS):
        guess = special.expit(terms @ weight)
        curvature = (terms.T * (guess * (1 - guess))) @ terms + RIDGE * np.eye(len(weight))
        weight -= np.linalg.solve(curvature, terms.T @ (guess - target) + RIDGE * weight)
    return replace(ranker, weight=weight)


def mask_targets(found: Candidates, sample: Sample, has_objects: Array) -> tuple[Array, Array]:
    """How well each mask fits the best object of its class, and whether enough of it is labelled to tell."""
    assert sample.label is not None and sample.instance is not None
    codes = sample.instance.astype(np.int64) << 32 | sample.label + 1
    _, first, owner, sizes = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    places, shape = (found.node, owner[found.chosen]), (len(found.weight), len(first))
    shared = (found.masks @ sparse.csr_array((np.ones(len(found.node)), places), shape)).toarray()
    label = sample.label[first]
    is_known = shared[:, label != NO_LABEL].sum(1) >= KNOWN_SHARE * found.size

    shared *= (sample.instance[first] > 0) & (label != NO_LABEL) & has_objects[label]
    iou = shared * (label == found.by_class.argmax(1)[:, None]) / (found.size[:, None] + sizes - shared)
    swallowed = shared / sizes
    swallowed[np.arange(len(iou)), iou.argmax(1)] = 0
    return np.interp(iou.max(1) * (1 - SWALLOWING * swallowed.max(1)), IOU_RAMP, (0, 1)), is_known
