"""What a trained model says about itself, so that it can never run under other settings or classes than its own."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pipeline.errors import reading
from pipeline.records.labels import LabelSet
from pipeline.settings.base import Limits
from pipeline.settings.experiment import Experiment
from pipeline.settings.validation import experiment_from, validated
from pipeline.store.files import FORMAT_VERSION, require_version, write_json
from pipeline.store.layout import CARD

METHODS_OF_OLD_CARDS = {"crse": "offsets", "gacnet": "components"}  # from when each backbone had only one
VIEWS_OF_OLD_CARDS = {"cameras": "fixed"}  # other cameras would change a tenth of such a model's labels


@dataclass(frozen=True)
class ModelCard:
    key: str
    settings: dict[str, Any]  # the sections of the experiment that shaped the model and its inputs
    labels: LabelSet
    class_counts: list[int]  # training points
    map_channels: Annotated[int, Limits(ge=0, le=2**16)]
    training: dict[str, Any]  # steps, time, memory and hardware
    checksum: int | None = None  # CRC-32 of the weights' file, which has none of its own
    learned: dict[str, int] = field(default_factory=dict)  # each training scene's vertices; a name alone may recur
    learned_scans: list[str] = field(default_factory=list)  # each one's `scan_identity`, whatever its name
    instance_method: str | None = None  # None in a card that is older than the choice

    @property
    def experiment(self) -> Experiment:
        return self._experiment(CARD)

    def has_learned(self, scene: str, vertices: int, identity: str) -> bool:
        return identity in self.learned_scans or self.learned.get(scene) == vertices

    def save(self, folder: Path) -> None:
        write_json(folder / CARD, {"format_version": FORMAT_VERSION, **vars(self), "labels": vars(self.labels)})

    def _experiment(self, where: str) -> Experiment:
        method = self.instance_method or METHODS_OF_OLD_CARDS.get(self.settings.get("model", {}).get("name", "crse"))
        grouping = self.settings.get("grouping", {}) | ({"method": method} if method else {})
        views = VIEWS_OF_OLD_CARDS | self.settings.get("views", {})
        return experiment_from(self.settings | {"grouping": grouping, "views": views}, where)


def read_card(folder: Path, remedy: str = "Name a folder such as results/<experiment>/model.") -> ModelCard:
    """Its settings are checked here, before anything is built or prepared by them."""
    path = folder / CARD
    with reading(path, remedy):
        data = json.loads(path.read_bytes())
        require_version(data.pop("format_version"), path)
        card = validated(ModelCard, data, str(path))
        card._experiment(f"{path}: settings")
    return card
