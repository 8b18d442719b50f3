"""The processes that train one model together. A team of one communicates nothing."""

import os
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from torch import Tensor, distributed

from pipeline.devices import Backend

PATIENCE = timedelta(hours=2)  # the others wait while the first validates


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @staticmethod
    def join(rank: int, size: int, meeting: Path, backend: Backend) -> "Team":
        if size > 1:
            loopback = "lo0" if sys.platform == "darwin" else "lo"  # all are on one machine, so nothing listens outside
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
            kind = "nccl" if backend.device.type == "cuda" else "gloo"
            distributed.init_process_group(kind, meeting.as_uri(), PATIENCE, size, rank)
        return Team(rank, size)

    def leave(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()

    def share(self, batch_size: int) -> range:
        """This process's places in the global batch."""
        return range(self.rank, batch_size, self.size)

    def total(self, values: Tensor) -> Tensor:
        """Summed over the team, in place."""
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def as_the_first(self, value: int, device: torch.device) -> int:
        return value if self.size == 1 else int(self.total(torch.tensor(value * (self.rank == 0), device=device)))


ALONE = Team()
