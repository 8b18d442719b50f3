"""Validation scores while training runs. They are for watching only, and change no weight."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.inference.predictor import Predictor
from pipeline.inference.scene import Scene
from pipeline.records.labels import LabelSet
from pipeline.scoring.scorer import Scorer
from pipeline.settings.models import GroupingSettings, ModelSettings
from pipeline.training.checkpoint import Progress
from pipeline.training.learner import Learner
from pipeline.training.survey import ScenePaths


@dataclass(frozen=True)
class Monitor:
    scenes: Sequence[ScenePaths]
    model: ModelSettings
    labels: LabelSet
    grouping: GroupingSettings

    def __call__(self, learner: Learner, _: Progress) -> dict[str, float]:
        predictor = Predictor(learner.result.eval(), self.model, self.labels, self.grouping, learner.backend)
        scorer = Scorer(self.labels)
        for scene in (Scene.load(paths, self.model.cut_size) for paths in self.scenes):
            assert scene.truth is not None
            scorer.add(scene.truth, predictor.predict(scene))
        scores = scorer.scores()
        found = {"validation/miou": scores["semantic"]["miou"], "validation/ap50": scores["instance"]["ap50"]}
        return {name: value for name, value in found.items() if value is not None}
