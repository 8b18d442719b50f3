"""One optimiser step, and the state that it changes."""

import copy
import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from pipeline.devices import Backend
from pipeline.models.losses import TERMS, Criterion
from pipeline.records.samples import Sample
from pipeline.settings.models import TrainingSettings
from pipeline.training.team import ALONE, Team

MAX_GRADIENT_NORM = 5.0
MAX_WARMUP_SHARE = 0.2  # so that a short schedule still reaches its learning rate


class Objective(nn.Module):
    """From samples to the loss in one module, so that DistributedDataParallel sees which weights the loss has used."""

    def __init__(self, network: nn.Module, criterion: Criterion, backend: Backend) -> None:
        super().__init__()
        self.network, self.criterion, self.backend = network, criterion, backend

    def forward(self, samples: Sequence[Sample]) -> Tensor:
        """One value for each of `TERMS`, or zero."""
        with self.backend.autocast():
            output = self.network(samples)
        terms = self.criterion(output, samples)
        zero = terms["cross_entropy"].new_zeros(())
        return torch.stack([terms.get(name, zero) for name in TERMS])


class Learner:
    def __init__(
        self,
        network: nn.Module,
        criterion: Criterion,
        settings: TrainingSettings,
        steps: int,
        backend: Backend,
        micro_batch: int | None = None,
        team: Team = ALONE,
    ) -> None:
        self.network, self.criterion = network.to(backend.device), criterion.to(backend.device)
        self.settings, self.steps, self.backend, self.micro_batch = settings, steps, backend, micro_batch
        self.result = copy.deepcopy(self.network) if settings.average else self.network  # the weights to keep
        self.team, self.objective = team, Objective(self.network, self.criterion, backend)
        self.shared: Any = self.objective
        if team.size > 1:
            self.shared = DistributedDataParallel(self.objective, broadcast_buffers=False, find_unused_parameters=True)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        norms = (layer for layer in network.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm))
        self.statistics = [buffer for layer in norms for buffer in layer.buffers()]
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
        """The losses; or None, and nothing has changed, if they or their gradients were not finite.

        `samples` is this process's share of the batch.
        """
        torch.manual_seed((self.settings.seed * 0x9E3779B1 + step + (self.team.rank << 24)) % 2**32)
        if not self.network.training:
            self.network.train()
        before = [each.clone() for each in self.statistics]
        losses = self.team.total(self._accumulate(samples))
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        *values, norm_value = torch.cat([losses, norm[None]]).tolist()
        finite = math.isfinite(sum(values) + norm_value)
        if finite:
            for group in self.optimiser.param_groups:
                group["lr"] = self.learning_rate(step)
            self.scaler.step(self.optimiser)
        for statistic, earlier in zip(self.statistics, before, strict=True):
            if not finite:
                statistic.copy_(earlier)
            elif self.team.size > 1:
                self.team.total(statistic).div_(
                    self.team.size, rounding_mode=None if statistic.is_floating_point() else "floor"
                )
        if finite and self.settings.average:
            self._average(step)
        if self.criterion.settings.prototype:
            self.criterion.prototypes.end_step(self.team.total, keep=finite)
        self.scaler.update()
        self.optimiser.zero_grad()
        named = {name: value for name, value in zip(TERMS, values, strict=True) if value}
        return {"total": sum(values), **named} if finite else None

    def _accumulate(self, samples: Sequence[Sample]) -> Tensor:
        size, losses = self.micro_batch or len(samples), []
        whole = len(samples) if self.team.size == 1 else self.settings.batch_size
        for first in range(0, len(samples), size):
            part, is_last = samples[first : first + size], first + size >= len(samples)
            with nullcontext() if is_last or self.team.size == 1 else self.shared.no_sync():
                terms = self.shared(part) * (len(part) / whole)
                self.scaler.scale(terms.sum() * self.team.size).backward()  # the team's gradients are averaged
            losses.append(terms.detach())
        return torch.stack(losses).sum(0)

    @torch.no_grad()
    def _average(self, step: int) -> None:
        """A plain mean at first, so that the initial weights leave no trace, and then a moving one."""
        mean, latest = (
            [each for each in chain(network.parameters(), network.buffers()) if each.is_floating_point()]
            for network in (self.result, self.network)
        )
        torch._foreach_lerp_(mean, latest, 1 / min(step + 1, max(1, self.settings.average * self.steps)))

    def state_dict(self) -> dict[str, Any]:
        parts = "network", "result", "criterion", "optimiser", "scaler"  # torch saves shared tensors once
        return {name: getattr(self, name).state_dict() for name in parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in state.items():
            if part:  # a run that began in another precision has no loss scale
                getattr(self, name).load_state_dict(part)
