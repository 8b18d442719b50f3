"""One experiment on its dataset: which scenes play which part, and the earlier model that it may name."""

import math
from functools import cached_property
from pathlib import Path

from pipeline.errors import InputError
from pipeline.planning.jobs import LEARNED, STOPPING, WATCHED
from pipeline.planning.kept import KeptModel
from pipeline.planning.source import Source
from pipeline.settings.config import Config
from pipeline.settings.experiment import Experiment
from pipeline.settings.validation import one_of
from pipeline.wiring.setup import Setup

WATCHED_SCENES = 16  # at most; their scores are shown during training, and change no weight


class Run(Setup):
    def __init__(self, name: str, experiment: Experiment, source: Source, config: Config) -> None:
        choices = source.dataset.label_sets
        labels = source.dataset.label_set(
            one_of(experiment.labels or choices[0], choices, f"experiments.{name}.labels")
        )
        super().__init__(experiment, labels, source.dataset.has_own_scans)
        self.name = name
        self.source = source
        self.cache = Path(config.cache)
        self.compute = config.compute
        self.split = source.reported(experiment.split)

    def scenes(self, group: str) -> list[tuple[str, str]]:
        """The scenes that `together(group)` means in a rule, each with its role."""
        match group:
            case "no scene":
                return []
            case "scored":
                return [(scene, "") for scene in sorted(self.split.scenes)]
            case "learned":
                return [(scene, LEARNED) for scene in self._training_parts[0]]
            case "labelled":  # a dataset that is only labelled by words needs no training split
                return [(scene, "") for scene in sorted(self.source.split("train").scenes or self.split.scenes)]
            case "training":
                stopping = [(scene, STOPPING) for scene in self._training_parts[1]]
                return [*self.scenes("learned"), *stopping, *((scene, WATCHED) for scene in self._watched)]
        raise LookupError(f"There is no group of scenes named {group!r}.")

    @property
    def stops_early(self) -> bool:
        return bool(self._training_parts[1])

    @property
    def stopping_modules(self) -> tuple[str, ...]:
        return ("pipeline.training.stopping",) if self.stops_early else ()

    @cached_property
    def start_model(self) -> str | None:
        """The artifact to fine-tune."""
        return self.experiment.start_from and self._kept(self.experiment.start_from).copy_into(self.source.fingerprints)

    @cached_property
    def trained_model(self) -> str:
        """The artifact that stands in for a training."""
        kept = self._kept(self.experiment.trained or "")
        if kept.classes != self.labels.names:
            raise InputError(
                f"The model in {kept.folder} has other classes than experiments.{self.name}. "
                "Set `labels` as it was trained, or fine-tune it with `start_from`."
            )
        return kept.copy_into(self.source.fingerprints)

    def _kept(self, place: str) -> KeptModel:
        kept = KeptModel.at(place, self.cache)
        kept.require_same_network(self.experiment)
        return kept

    @cached_property
    def _training_parts(self) -> tuple[list[str], list[str]]:
        stops_early = self.experiment.training.patience is not None
        return self.source.training_parts(self.experiment.train_on.split("+"), self.split.name, stops_early)

    @property
    def _watched(self) -> list[str]:
        scenes = sorted(self.source.split("val").scenes) if self.experiment.training.validations else []
        return scenes[:: math.ceil(len(scenes) / WATCHED_SCENES) or 1]
