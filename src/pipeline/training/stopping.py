"""Early stopping on the mIoU of scenes that are neither learned from nor reported."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.inference.scene import Scene, ScenePaths
from pipeline.inference.voting import vote
from pipeline.records import Array
from pipeline.records.labels import LabelSet
from pipeline.scoring.semantic import confusion, semantic_scores
from pipeline.settings.models import BackboneSettings
from pipeline.training.checkpoint import Progress
from pipeline.training.learner import Learner


@dataclass(frozen=True)
class EarlyStopping:
    scenes: Sequence[ScenePaths]
    backbone: BackboneSettings
    labels: LabelSet

    def __call__(self, learner: Learner, progress: Progress) -> dict[str, float]:
        matrix = np.sum([self._confusion(learner, paths) for paths in self.scenes], 0)
        score = semantic_scores(matrix, self.labels)["miou"] or 0.0
        progress.rounds_without_gain += 1
        if score > progress.best_score:
            progress.best_score = score
            progress.best_weights = {name: value.cpu().clone() for name, value in learner.result.state_dict().items()}
            progress.rounds_without_gain = 0
        return {"stopping/miou": score}

    def _confusion(self, learner: Learner, paths: ScenePaths) -> Array:
        scene = Scene.load(paths, self.backbone.inputs.patch_size)
        assert scene.truth is not None
        votes = vote(learner.result.eval(), scene, self.backbone.inputs, learner.backend)
        return confusion(scene.truth, votes.ranked[scene.points.nearest, :1], len(self.labels.names))
