"""A model's weights: its network's, and perhaps those of its learned scores."""

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save

from pipeline.errors import reading
from pipeline.inference.card import WEIGHTS, ModelCard, read_card

RANKER = "ranker."  # before the names of its weights


def read_weights(folder: Path, of_ranker: bool = False) -> dict[str, Any]:
    """The network's, or else those of the learned scores, which a model may lack."""
    with reading(folder / WEIGHTS, f"Restore it from a copy, or delete {folder} to train again."):
        data = (folder / WEIGHTS).read_bytes()
        if read_card(folder).checksum not in (None, zlib.crc32(data)):
            raise ValueError("it is damaged, or belongs to another model.json")
        weights = load(data)
    return {name.removeprefix(RANKER): value for name, value in weights.items() if name.startswith(RANKER) == of_ranker}


def write_model(folder: Path, card: ModelCard, network: dict[str, Any], ranker: dict[str, Any] | None = None) -> None:
    weights = network | {RANKER + name: torch.as_tensor(value) for name, value in (ranker or {}).items()}
    data = save({name: value.cpu().contiguous() for name, value in weights.items()})
    replace(card, checksum=zlib.crc32(data)).save(folder)
    (folder / WEIGHTS).write_bytes(data)
