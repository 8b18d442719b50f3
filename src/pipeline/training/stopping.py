"""Early stopping on the mIoU of scenes that are neither learned from nor reported."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.inference.scene import Scene
from pipeline.inference.voting import vote
from pipeline.records.labels import LabelSet
from pipeline.scoring.semantic import confusion, semantic_scores
from pipeline.settings.models import ModelSettings
from pipeline.training.checkpoint import Progress
from pipeline.training.learner import Learner
from pipeline.training.survey import ScenePaths


@dataclass(frozen=True)
class EarlyStopping:
    scenes: Sequence[ScenePaths]
    model: ModelSettings
    labels: LabelSet

    def __call__(self, learner: Learner, progress: Progress) -> dict[str, float]:
        matrices = []
        for scene in (Scene.load(paths, self.model.cut_size) for paths in self.scenes):
            votes = vote(learner.result.eval(), scene, learner.backend, self.model.block_points)
            assert scene.truth is not None
            matrices.append(confusion(scene.truth, votes.ranked[scene.points.nearest, :1], len(self.labels.names)))
        score = semantic_scores(sum(matrices[1:], matrices[0]), self.labels)["miou"] or 0.0
        progress.rounds_without_gain += 1
        if score > progress.best_score:
            progress.best_score, progress.rounds_without_gain = score, 0
            progress.best_weights = {name: value.cpu().clone() for name, value in learner.result.state_dict().items()}
        return {"stopping/miou": score}
