"""From rival masks to objects: each mask gets a score, and NMS keeps the best."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.inference.candidates import Candidates, find_candidates
from pipeline.inference.voting import Votes
from pipeline.records import Array
from pipeline.settings.models import GroupingSettings

SMALL_MASKS = 6  # a mask of this many times `min_points` has its score halved, as small ones are often scraps

Scorer = Callable[[Candidates, GroupingSettings], Array]


@dataclass(frozen=True)
class Objects:
    instance: Array  # (P,) int32: 0 for none, and otherwise numbered from the best score down
    label: Array
    score: Array


def scores_by_rule(found: Candidates, settings: GroupingSettings) -> Array:
    return found.by_class.max(1) * found.stability * found.size / (found.size + SMALL_MASKS * settings.min_points)


def group_objects(
    xyz: Array,
    votes: Votes,
    has_objects: Array,
    settings: GroupingSettings,
    voxel_size: float,
    threads: int = 1,
    scorer: Scorer = scores_by_rule,
) -> Objects:
    instance = np.zeros(len(xyz), np.int32)
    if (found := find_candidates(xyz, votes, has_objects, settings, voxel_size, threads)) is None:
        return Objects(instance, np.zeros(0, np.int32), np.zeros(0, np.float32))
    score = scorer(found, settings) * found.by_class.any(1)
    number, kept = _suppress(found, score, settings)
    instance[found.chosen] = number[found.node]
    return Objects(instance, found.by_class[kept].argmax(1).astype(np.int32), score[kept].astype(np.float32))


def _suppress(found: Candidates, score: Array, settings: GroupingSettings) -> tuple[Array, list[int]]:
    """Mask NMS. Returns each node's object, and the masks that were kept; a node goes to the best mask that has it."""
    masks, weight, sizes = found.masks, found.weight, found.size
    number, kept = np.zeros(len(weight), np.int32), list[int]()
    for mask in np.argsort(-score, kind="stable")[: np.count_nonzero(score)]:
        members = masks.indices[masks.indptr[mask] : masks.indptr[mask + 1]]
        free, *shared = np.bincount(number[members], weight[members], len(kept) + 1)
        if free >= settings.min_points and not (shared / (sizes[mask] + sizes[kept] - shared) > settings.nms_iou).any():
            kept.append(mask)
            number[members[number[members] == 0]] = len(kept)
    return number, kept
