"""LT-CM-GACNet++'s Eq. 11 and 17: a detached moving average of each class's features, and the distance to it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Prototypes(nn.Module):
    def __init__(self, classes: int, width: int, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.means: Tensor = nn.Buffer(torch.zeros(classes, width))
        self.started: Tensor = nn.Buffer(torch.zeros(classes, dtype=torch.bool))
        self.pending: list[Tensor] = []  # for each part of this step's batch, its sums

    def forward(self, features: Tensor, label: Tensor) -> Tensor:
        """The averages move only in `end_step`, so that they do not depend on how a batch is split."""
        with_ones = F.pad(features.detach(), (0, 1), value=1)
        sums = self._no_sums().index_add_(0, label, with_ones)
        self.pending.append(sums)
        return F.mse_loss(features, self._blended(sums)[label])

    def end_step(self, all_reduce: Callable[[Tensor], Tensor] = lambda sums: sums, keep: bool = True) -> None:
        """`all_reduce` sums over the processes that train together."""
        sums = all_reduce(sum(self.pending, self._no_sums()))
        self.pending = []
        if keep:
            self.means = self._blended(sums)
            self.started = self.started | (sums[:, -1] > 0)

    def _no_sums(self) -> Tensor:
        """(K, C + 1): each class's total feature, and then its count. They are one tensor, to be sent as one."""
        classes, width = self.means.shape
        return self.means.new_zeros(classes, width + 1)

    def _blended(self, sums: Tensor) -> Tensor:
        totals, counts = sums.split([self.means.shape[1], 1], 1)
        latest = totals / counts
        blended = torch.where(self.started[:, None], latest.lerp(self.means, self.momentum), latest)
        return torch.where(counts > 0, blended, self.means)
