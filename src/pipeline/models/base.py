"""What every network has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from pipeline.devices import Backend
from pipeline.ops.dense import Linear, compute_dtype
from pipeline.ops.transfer import sent
from pipeline.records import Array
from pipeline.records.samples import Sample
from pipeline.records.views import Links

Record = TypeVar("Record", Sample, Links)


@dataclass(frozen=True)
class ObjectCues:
    offset: Tensor  # (T, 3) metres to the object's centre
    embedding: Tensor  # (T, E)
    objectness: Tensor  # (T,) logit


@dataclass(frozen=True)
class Output:
    """Predictions for T tokens, which stand for the samples' n points laid end to end."""

    token: Tensor  # (n,) each point's token
    features: Tensor  # (T, C)
    logits: Tensor  # (T, K)
    objects: ObjectCues | None = None


class BaseNetwork(nn.Module):
    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def compute_dtype(self) -> torch.dtype:
        return compute_dtype(next(self.parameters()))

    @property
    def classifier(self) -> nn.Module:
        """The last layer, which has a row for each class."""
        raise NotImplementedError

    def for_inference(self, backend: Backend) -> Self:
        """Rounds the dense layers' weights once, as autocast would at every call. It cannot train afterwards."""
        for layer in self.to(backend.device).eval().requires_grad_(False).modules():
            if isinstance(layer, Linear):
                layer.to(backend.dtype)
        return self

    def load_pretrained(self) -> None:
        """Fetch published weights for the parts that have any."""


def joined(arrays: Sequence[Array | None], device: torch.device) -> Tensor:
    return torch.cat([sent(array, device) for array in arrays])


def pinned(record: Record) -> Record:
    """A sample with its arrays in page-locked memory, from which a GPU reads several times faster."""
    changes: dict[str, Any] = {}
    for name, value in vars(record).items():
        if isinstance(value, Links):
            changes[name] = pinned(value)
        elif value is not None:
            changes[name] = torch.as_tensor(value).pin_memory().numpy()
    return replace(record, **changes)
