"""Learned scores: a logistic model that tells from a mask's shape and cues how well it fits an object."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from pipeline.inference.candidates import Candidates, cue_gaps
from pipeline.inference.grouping import scores_by_rule
from pipeline.records import Array
from pipeline.settings.models import GroupingSettings

MOST_SPREADS = 3  # past which a measure is clipped, so that no product runs away on an unusual mask
PRODUCT_SCALE = 0.3


@dataclass(frozen=True)
class Ranker:
    usual_size: Array  # (K,) the first measure, for each class's good masks
    mean: Array  # of each measure
    spread: Array
    weight: Array  # of each term

    def scores(self, found: Candidates, settings: GroupingSettings) -> Array:
        return special.expit(self.terms(measure(found, settings), found.by_class.argmax(1)) @ self.weight)

    def terms(self, measures: Array, label: Array) -> Array:
        """A constant, the standardised measures with the size for its class, and their products in pairs."""
        linear = np.column_stack([(measures - self.mean) / self.spread, measures[:, 0] - self.usual_size[label]])
        linear = linear.clip(-MOST_SPREADS, MOST_SPREADS)
        a, b = np.triu_indices(linear.shape[1])
        return np.column_stack([np.ones(len(linear)), linear, PRODUCT_SCALE * linear[:, a] * linear[:, b]])


def measure(found: Candidates, settings: GroupingSettings) -> Array:
    """(M, measures), which stored models depend on. Lengths are in grouping radii, whatever the scan's scale."""
    traits, size = found.traits - found.traits.mean(0, dtype=np.float64), found.size
    averaging = found.masks * found.weight
    mean, square = (averaging @ values / size[:, None] for values in (traits, traits**2))
    extent, centre_spread, embedding_spread = (
        np.sqrt(part.sum(1).clip(0)) for part in np.split(square - mean**2, [3, 6], 1)
    )
    off_centre = np.linalg.norm(mean[:, :3] - mean[:, 3:6], axis=1)  # a part of an object points away from itself
    likeness = np.exp(-np.square(cue_gaps(found.touching, found.traits)))
    (pairs, border), (alike, alike_across) = (
        _within_and_across(found, each) for each in (np.ones_like(likeness), likeness)
    )
    top, objectness = found.by_class.max(1), found.by_class.sum(1)
    sizes = (
        size,
        extent,
        centre_spread,
        embedding_spread,
        off_centre,
        border / (pairs + 1),
        alike_across / (pairs + 1),
        1 - alike / (pairs + 1),
        1 - objectness,
    )
    shares = top, top / objectness.clip(1e-6), found.stability, scores_by_rule(found, settings)
    return np.column_stack([np.log(np.clip(sizes, 0, None) + 0.01).T, *shares])


def _within_and_across(found: Candidates, values: Array) -> tuple[Array, Array]:
    """For each mask, the sum of `values` over the touching pairs inside it, and over those that cross its border."""
    graph = sparse.csr_array((values, found.touching.T), 2 * found.weight.shape)
    graph = graph + graph.T
    within = ((found.masks @ graph) * found.masks).sum(1)
    return within, found.masks @ graph.sum(1) - within
