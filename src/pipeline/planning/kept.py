"""A model that was trained earlier, to score again or to fine-tune."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError, reading
from pipeline.inference.card import read_card
from pipeline.planning.jobs import plain
from pipeline.settings.config import Config
from pipeline.settings.experiment import AFTER_TRAINING, Experiment
from pipeline.store.files import atomically
from pipeline.store.fingerprints import Fingerprints
from pipeline.store.layout import MODEL_FILES, WEIGHTS, place_of
from pipeline.store.owned import OwnedFiles
from pipeline.store.published import RESULTS
from pipeline.store.runs import find_run

SHAPE_THE_INPUT = "sampling", "normals", "views", "encoder", "projection", "blocks", "model", *AFTER_TRAINING
FREE_IN_FINE_TUNING = {"voxel_size", "drop_path", "dropout", "attention", "block_points", "window_capacity", "method"}


@dataclass(frozen=True)
class KeptModel:
    folder: Path
    settings: dict[str, Any]
    classes: list[str]
    cache: Path

    @staticmethod
    def at(place: str, cache: Path) -> "KeptModel":
        """`place` is a model's folder, or the id of a run on record."""
        folder = Path(place).expanduser()
        of_run: dict[str, Any] = {}
        if not folder.exists() and (run := find_run(place)):
            folder = cache / run.model
            of_run = {name: section for name, section in run.settings.items() if name in AFTER_TRAINING}
        card = read_card(folder, "Train that model first, or name another folder or run.")
        with_defaults = plain(card.experiment)
        sections = {name: with_defaults[name] for name in card.settings} | of_run
        sections["grouping"] = sections.get("grouping", {}) | {"method": card.experiment.instance_method}
        return KeptModel(folder, sections, card.labels.names, cache)

    def require_same_network(self, experiment: Experiment) -> None:
        now = plain(experiment)
        free = set() if experiment.trained else FREE_IN_FINE_TUNING
        shaping = {section: self.settings.get(section, {}) for section in ("model", "encoder")}
        shaping["grouping"] = {"method": self.settings["grouping"]["method"]}
        changed = [
            f"{section}.{key} (it has {value})"
            for section, values in shaping.items()
            for key, value in values.items()
            if key not in free and now[section].get(key) != value
        ]
        if changed:
            raise InputError(f"The weights in {self.folder} do not fit another {changed[0]}. Leave that setting out.")

    def copy_into(self, fingerprints: Fingerprints) -> str:
        """Into the cache, under its digest, since a rerun may replace the original while a job waits."""
        with reading(self.folder, "Restore it from a copy."):
            artifact = f"kept/{fingerprints.of([self.folder / WEIGHTS])[1]}"
            _copy_model(self.folder, self.cache / artifact)
        return artifact


def inherited_settings(config: Config, name: str) -> dict[str, Any] | None:
    """What an experiment takes over from the earlier model that it names, if it names one."""
    experiment = config.experiment(name)
    _require_no_circle(config, [name])
    if (place := experiment.start_from or experiment.trained) is None:
        return None
    sections = SHAPE_THE_INPUT + (("losses", "training") if experiment.trained else ())
    settings = KeptModel.at(place, Path(config.cache)).settings
    return {key: section for key, section in settings.items() if key in sections}


def restore_model(published: Path, owned: OwnedFiles, cache: Path) -> None:
    """A rerun replaces results/<name>/model. If the cache has lost the original, it gets that copy first."""
    if all((published / name).is_file() for name in MODEL_FILES):
        card = read_card(published, f"Move {published} away, as this run would replace it.")
        if not (original := cache / place_of("model", Path(card.key).name)).exists():
            owned.require_free([f"{published.name}/{name}" for name in MODEL_FILES], and_the_rest=False)
            _copy_model(published, original)


def _require_no_circle(config: Config, chain: list[str]) -> None:
    """Each run would replace the model that it starts from, and so make itself due again."""
    experiment = config.resolve([{"extends": chain[-1]}], f"experiments.{chain[-1]}")
    if place := experiment.start_from or (experiment.trained if len(chain) > 1 else None):
        folder = Path(place).expanduser().resolve()
        for name in config.experiments:
            if not folder.is_relative_to((RESULTS / name).resolve() / "model"):
                continue
            if name == chain[0]:
                raise InputError(
                    f"experiments.{name}.start_from leads back to its own model ({' > '.join([*chain, name])}), so it "
                    "would train again on every run. Name the run's id instead (see `scenelift runs`), or a copy."
                )
            if name not in chain:
                _require_no_circle(config, [*chain, name])


def _copy_model(source: Path, target: Path) -> None:
    if not target.exists():
        with atomically(target) as draft:
            draft.mkdir()
            for name in MODEL_FILES:
                shutil.copy2(source / name, draft / name)
