"""What a trained model says about itself, so that it can never run under other settings or classes than its own."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import reading
from pipeline.models import WEIGHTS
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
    checksum: int | None = None  # CRC-32 of the weights' file, which has none of its own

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


def read_weights(folder: Path) -> dict[str, Any]:
    from safetensors.torch import load  # scoring reads cards, and needs no torch

    with reading(folder / WEIGHTS, f"Restore it from a copy, or delete {folder} to train again."):
        data = (folder / WEIGHTS).read_bytes()
        if read_card(folder).checksum not in (None, zlib.crc32(data)):
            raise ValueError("it is damaged, or belongs to another model.json")
        return load(data)
