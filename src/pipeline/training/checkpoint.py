"""Where a training has got to, and the file from which it resumes."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from pipeline.errors import reading
from pipeline.store.files import FORMAT_VERSION, require_version, write_bytes
from pipeline.training.learner import Learner


@dataclass
class Progress:
    step: int = 0
    skipped: int = 0
    seconds: float = 0.0  # in steps alone
    history: list[tuple[int, str, float]] = field(default_factory=list)  # step, curve, value
    # Early stopping's:
    best_score: float = -1.0
    best_weights: dict[str, Any] = field(default_factory=dict)
    rounds_without_gain: int = 0


def save_checkpoint(path: Path, learner: Learner, progress: Progress) -> None:
    buffer = io.BytesIO()  # torch would report a full disk as a fault of its own
    torch.save({"format_version": FORMAT_VERSION, "learner": learner.state_dict(), "progress": vars(progress)}, buffer)
    write_bytes(path, buffer.getvalue())


def resume(path: Path, learner: Learner) -> Progress:
    if not path.exists():
        return Progress()
    with reading(path, "Restore it from a copy, or delete it to start this training again."):
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not check them
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} fails its checksum")
        state = torch.load(path, "cpu", weights_only=True)
        require_version(state["format_version"], path)
        learner.load_state_dict(state["learner"])
        return Progress(**state["progress"])
