"""What a trained model says about itself, so that it can never run under other settings or classes than its own."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.errors import reading
from pipeline.records.labels import LabelSet
from pipeline.settings.experiment import Experiment
from pipeline.settings.validation import experiment_from, validated
from pipeline.store.files import FORMAT_VERSION, require_version, write_json

CARD, WEIGHTS, HISTORY = "model.json", "weights.safetensors", "history.parquet"


@dataclass(frozen=True)
class ModelCard:
    key: str
    settings: dict[str, Any]  # the sections of the experiment that shaped the model and its inputs
    labels: LabelSet
    class_counts: list[int]  # training points
    map_channels: int
    training: dict[str, Any]  # steps, time, memory and hardware
    checksum: int | None = None  # CRC-32 of the weights' file, which has none of its own
    learned: dict[str, int] = field(default_factory=dict)  # each training scene's vertices; a name alone may recur

    @property
    def experiment(self) -> Experiment:
        return experiment_from(self.settings, CARD)

    def has_learned(self, scene: str, vertices: int) -> bool:
        return self.learned.get(scene) == vertices

    def save(self, folder: Path) -> None:
        write_json(folder / CARD, {"format_version": FORMAT_VERSION, **vars(self), "labels": vars(self.labels)})


def read_card(folder: Path, remedy: str = "Name a folder such as results/<experiment>/model.") -> ModelCard:
    with reading(folder / CARD, remedy):
        data = json.loads((folder / CARD).read_bytes())
        require_version(data.pop("format_version"), folder / CARD)
    return validated(ModelCard, data, str(folder / CARD))
