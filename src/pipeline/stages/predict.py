"""A trained model and prepared scenes to a class and an object for every vertex."""

from pathlib import Path

from pipeline.devices import choose_backend
from pipeline.inference.predictor import Predictor
from pipeline.inference.scene import Scene
from pipeline.planning.jobs import Job
from pipeline.records.predictions import Prediction
from pipeline.settings.models import GroupingSettings, VotingSettings
from pipeline.stages.running import Work, for_each_scene_with
from pipeline.store.artifacts import Notes


def run(job: Job) -> None:
    def prepare() -> Work:
        backend = choose_backend(job.compute.device, job.compute.precision)
        grouping, voting = job.setting("grouping", GroupingSettings), job.setting("voting", VotingSettings)
        predictor = Predictor.load(job.paths(job.items[0])["model"], grouping, backend, voting)

        def work(_: str, inputs: dict[str, Path]) -> tuple[Prediction, Notes]:
            prediction = predictor.predict(Scene.load(inputs, predictor.settings.cut_size))
            return prediction, {"objects": len(prediction.object_label)}

        return work

    for_each_scene_with(job, prepare)
