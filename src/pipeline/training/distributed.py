"""The processes that train one model together. A group of one communicates nothing."""

import os
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from torch import Tensor, distributed

from pipeline.devices import Backend

TIMEOUT = timedelta(hours=2)  # the others wait while the first validates


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @staticmethod
    def join(rank: int, size: int, rendezvous: Path, backend: Backend) -> "ProcessGroup":
        """`rendezvous` is a file that all the processes name."""
        if size > 1:
            loopback = "lo0" if sys.platform == "darwin" else "lo"  # all are on one machine, so nothing listens outside
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
            library = "nccl" if backend.device.type == "cuda" else "gloo"
            distributed.init_process_group(library, rendezvous.as_uri(), TIMEOUT, size, rank)
        return ProcessGroup(rank, size)

    def leave(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()

    def share(self, batch_size: int) -> range:
        """This process's places in the global batch."""
        return range(self.rank, batch_size, self.size)

    def all_reduce(self, values: Tensor) -> Tensor:
        """Summed over the processes, in place."""
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def broadcast(self, value: int, device: torch.device) -> int:
        """The first process's value."""
        if self.size == 1:
            return value
        return int(self.all_reduce(torch.tensor(value * (self.rank == 0), device=device)))


SINGLE_PROCESS = ProcessGroup()
