"""A model's weights: its network's, and perhaps those of its learned scores."""

import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pipeline.errors import InputError, reading
from pipeline.inference.card import ModelCard, read_card
from pipeline.models.segmentor import Segmentor
from pipeline.store.layout import CARD, WEIGHTS

RANKER = "ranker."  # before the names of its weights
EDITED = f"Its {CARD} was edited, and no longer fits its weights. Restore it."
SPARE_VALUES = 2**24  # that building a network may make beside its weights, such as the layers that timm then drops
# Where the weights of a card without `instance_method` now lie. The first pattern that matches a name renames it.
OLD_NAMES = (
    (r"^(?=ranker\.|instance_head\.)", ""),
    (r"^(semantic_head|head)\.", "semantic_head.layers."),
    (r"^(?=refine\.|local\.|context\.)", "semantic_head."),
    (r"^backbone\.", "backbone.patch_encoder."),
    (r"^", "backbone."),
)


def load_network(folder: Path) -> Segmentor:
    """The card's sizes may cost little more memory than the weights themselves."""
    card = read_card(folder)
    experiment = card.experiment
    if not experiment.trains:
        raise InputError(f"{folder / CARD} describes no trained network. Name the folder of one.")
    weights = read_weights(folder)
    classes = len(card.labels.names)
    with reading(folder, EDITED):
        if len(card.labels.has_objects or ()) != classes:
            raise ValueError("`has_objects` needs an entry for each class")
        with _AllocationLimit(sum(value.numel() for value in weights.values()) + SPARE_VALUES):
            network = Segmentor(experiment.backbone, experiment.instance_method, classes, card.map_channels)
        _require_same_shapes(network.state_dict(), weights)
    network.load_state_dict(weights)
    return network


def read_weights(folder: Path, of_ranker: bool = False) -> dict[str, Tensor]:
    """The network's, or else those of the learned scores, which a model may lack."""
    card = read_card(folder)
    with reading(folder / WEIGHTS, f"Restore it from a copy, or delete {folder} to train again."):
        data = (folder / WEIGHTS).read_bytes()
        if card.checksum not in (None, zlib.crc32(data)):
            raise ValueError(f"it is damaged, or belongs to another {CARD}")
        weights = load(data)
    if card.instance_method is None:
        weights = {_new_name(name): value for name, value in weights.items()}
    return {name.removeprefix(RANKER): value for name, value in weights.items() if name.startswith(RANKER) == of_ranker}


def write_model(folder: Path, card: ModelCard, network: dict[str, Any], ranker: dict[str, Any] | None = None) -> None:
    weights = network | {RANKER + name: torch.as_tensor(value) for name, value in (ranker or {}).items()}
    data = save({name: value.cpu().contiguous() for name, value in weights.items()})
    replace(card, checksum=zlib.crc32(data), instance_method=card.experiment.instance_method).save(folder)
    (folder / WEIGHTS).write_bytes(data)


class _AllocationLimit(TorchFunctionMode):
    """Refuses the tensor that would pass a total number of values, before it is made.

    A trial on the meta device would do as well, but its first use takes ten times as long as loading a small model.
    """

    def __init__(self, values: int) -> None:
        super().__init__()
        self.left = values

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and func in (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn):
            self.left -= torch.empty(*args, device="meta").numel()
            if self.left < 0:
                raise ValueError(f"its settings describe a far larger network than {WEIGHTS} holds")
        return func(*args, **(kwargs or {}))


def _new_name(old: str) -> str:
    pattern, replacement = next(rule for rule in OLD_NAMES if re.match(rule[0], old))
    return re.sub(pattern, replacement, old)


def _require_same_shapes(described: dict[str, Tensor], stored: dict[str, Tensor]) -> None:
    for name in sorted(described.keys() | stored.keys()):
        wanted, found = (list(each[name].shape) if name in each else "absent" for each in (described, stored))
        if wanted != found:
            raise ValueError(f"{name} is {wanted} by its settings, but {found} in {WEIGHTS}")
