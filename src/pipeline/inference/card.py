"""What a trained model says about itself, so that it can never run under other settings or classes than its own."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import reading
from pipeline.records import LabelSet
from pipeline.settings.schema import Experiment
from pipeline.settings.validation import experiment_from, validated
from pipeline.store.files import FORMAT_VERSION, require_version, write_json

CARD = "model.json"


@dataclass(frozen=True)
class ModelCard:
    key: str
    settings: dict[str, Any]  # the sections of the experiment that shaped the model and its inputs
    labels: LabelSet
    class_counts: list[int]  # training points
    map_channels: int
    training: dict[str, Any]  # steps, time, memory and hardware

    @property
    def experiment(self) -> Experiment:
        return experiment_from(self.settings | {"dataset": ""}, CARD)

    def save(self, folder: Path) -> None:
        write_json(folder / CARD, {"format_version": FORMAT_VERSION, **vars(self), "labels": vars(self.labels)})


def read_card(folder: Path) -> ModelCard:
    with reading(folder / CARD, "Name a folder such as results/<experiment>/model."):
        data = json.loads((folder / CARD).read_bytes())
        require_version(data.pop("format_version"), folder / CARD)
    return validated(ModelCard, data, str(folder / CARD))
