"""The trained model that a fine-tuning run starts from."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError, reading
from pipeline.planning.jobs import plain
from pipeline.settings.schema import Experiment
from pipeline.store.files import atomically, require_version
from pipeline.store.fingerprints import Fingerprints

FILES = "model.json", "weights.safetensors"
INHERITED = "sampling", "normals", "views", "encoder", "projection", "blocks", "model", "grouping"
FREE_TO_CHANGE = {"voxel_size", "drop_path", "dropout", "attention", "block_points", "window_capacity"}


@dataclass(frozen=True)
class Start:
    folder: Path
    settings: dict[str, Any]

    @staticmethod
    def at(path: str) -> "Start":
        folder = Path(path).expanduser()
        with reading(folder / FILES[0], "Train that model first, or correct `start_from`."):
            card = json.loads((folder / FILES[0]).read_bytes())
            require_version(card["format_version"], folder)
            return Start(folder, {name: section for name, section in card["settings"].items() if name in INHERITED})

    def require_same_network(self, experiment: Experiment) -> None:
        now = plain(experiment)
        changed = [
            f"{section}.{key} (it has {value})"
            for section in ("model", "encoder")
            for key, value in self.settings.get(section, {}).items()
            if key not in FREE_TO_CHANGE and now[section].get(key) != value
        ]
        if changed:
            raise InputError(f"The weights in {self.folder} do not fit another {changed[0]}. Leave that setting out.")

    def kept_in(self, cache: Path, fingerprints: Fingerprints) -> str:
        """A copy under its digest, since a rerun may replace the original while this training waits."""
        with reading(self.folder, "Restore it from a copy."):
            artifact = f"start/{fingerprints.of([self.folder / FILES[1]])[1]}"
        if not (cache / artifact).exists():
            with atomically(cache / artifact) as draft:
                draft.mkdir()
                for name in FILES:
                    shutil.copyfile(self.folder / name, draft / name)
        return artifact
