"""A model that was trained earlier, to score again or to fine-tune."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError, reading
from pipeline.inference.card import CARD, HISTORY, WEIGHTS, read_card
from pipeline.planning.jobs import plain
from pipeline.settings.experiment import AFTER_TRAINING, Experiment
from pipeline.store.files import atomically
from pipeline.store.fingerprints import Fingerprints
from pipeline.store.runs import find_run

SHAPE_THE_INPUT = "sampling", "normals", "views", "encoder", "projection", "blocks", "model", *AFTER_TRAINING
FREE_IN_FINE_TUNING = {"voxel_size", "drop_path", "dropout", "attention", "block_points", "window_capacity"}


@dataclass(frozen=True)
class KeptModel:
    folder: Path
    settings: dict[str, Any]
    classes: list[str]

    @staticmethod
    def at(place: str, cache: Path) -> "KeptModel":
        """`place` is a model's folder, or the id of a run on record."""
        folder = Path(place).expanduser()
        of_run = {}
        if not folder.exists() and (run := find_run(place)):
            folder = cache / run.model
            of_run = {name: section for name, section in run.settings.items() if name in AFTER_TRAINING}
        card = read_card(folder, "Train that model first, or name another folder or run.")
        with_defaults = plain(card.experiment)
        sections = {name: with_defaults[name] for name in card.settings}
        return KeptModel(folder, sections | of_run, card.labels.names)

    def inherited_by(self, experiment: Experiment) -> dict[str, Any]:
        sections = SHAPE_THE_INPUT + (("losses", "training") if experiment.trained else ())
        return {name: section for name, section in self.settings.items() if name in sections}

    def require_same_network(self, experiment: Experiment) -> None:
        now, free = plain(experiment), set() if experiment.trained else FREE_IN_FINE_TUNING
        changed = [
            f"{section}.{key} (it has {value})"
            for section in ("model", "encoder")
            for key, value in self.settings.get(section, {}).items()
            if key not in free and now[section].get(key) != value
        ]
        if changed:
            raise InputError(f"The weights in {self.folder} do not fit another {changed[0]}. Leave that setting out.")

    def copy_into(self, cache: Path, fingerprints: Fingerprints) -> str:
        """Under its digest, since a rerun may replace the original while a job waits."""
        with reading(self.folder, "Restore it from a copy."):
            artifact = f"kept/{fingerprints.of([self.folder / WEIGHTS])[1]}"
            if not (cache / artifact).exists():
                with atomically(cache / artifact) as draft:
                    draft.mkdir()
                    for name in CARD, WEIGHTS, HISTORY:
                        shutil.copyfile(self.folder / name, draft / name)
        return artifact
