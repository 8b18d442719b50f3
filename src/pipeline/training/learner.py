"""One optimiser step, and the state that it changes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from pipeline.devices import Backend
from pipeline.models.losses import Criterion
from pipeline.records import Sample
from pipeline.settings.schema import TrainingSettings

MAX_GRADIENT_NORM = 5.0
MAX_WARMUP_SHARE = 0.2  # so that a short schedule still reaches its learning rate


class Learner:
    def __init__(
        self,
        network: nn.Module,
        criterion: Criterion,
        settings: TrainingSettings,
        steps: int,
        backend: Backend,
        micro_batch: int | None = None,
    ) -> None:
        self.network, self.criterion = network.to(backend.device), criterion.to(backend.device)
        self.settings, self.steps, self.backend, self.micro_batch = settings, steps, backend, micro_batch
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        matrices, rest = ([each for each in self.parameters if (each.ndim > 1) == flag] for flag in (True, False))
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": rest, "weight_decay": 0.0}]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
        self.scaler = torch.GradScaler(backend.device.type, enabled=backend.dtype == torch.float16)

    def learning_rate(self, step: int) -> float:
        """A linear warm-up, then a cosine to zero."""
        warmup = min(self.settings.warmup_steps, int(MAX_WARMUP_SHARE * self.steps))
        if step < warmup:
            return self.settings.learning_rate * (step + 1) / warmup
        return self.settings.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (self.steps - warmup))) / 2

    def step(self, step: int, samples: Sequence[Sample]) -> dict[str, float] | None:
        """The losses; or None, and nothing has changed, if they or their gradients were not finite."""
        torch.manual_seed((self.settings.seed * 0x9E3779B1 + step) % 2**32)
        self.network.train()
        statistics = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        losses = self._accumulate(samples)
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        *values, norm_value = torch.stack([*losses.values(), norm]).tolist()

        finite = math.isfinite(sum(values) + norm_value)
        if finite:
            for group in self.optimiser.param_groups:
                group["lr"] = self.learning_rate(step)
            self.scaler.step(self.optimiser)
        else:
            for buffer, before in statistics:
                buffer.copy_(before)
        self.scaler.update()
        self.optimiser.zero_grad()
        return {"total": sum(values), **dict(zip(losses, values, strict=True))} if finite else None

    def _accumulate(self, samples: Sequence[Sample]) -> dict[str, torch.Tensor]:
        size, losses = self.micro_batch or len(samples), dict[str, torch.Tensor]()
        for part in (samples[first : first + size] for first in range(0, len(samples), size)):
            with self.backend.autocast():
                output = self.network(part)
            terms = {name: term * (len(part) / len(samples)) for name, term in self.criterion(output, part).items()}
            self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            losses |= {name: term.detach() + losses.get(name, 0) for name, term in terms.items()}
        return losses

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in ("network", "criterion", "optimiser", "scaler")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in state.items():
            if part:  # a run that began in another precision has no loss scale
                getattr(self, name).load_state_dict(part)
