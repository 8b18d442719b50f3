"""Sampling and grouping in point clouds: farthest points, nearest neighbours, ball queries and interpolation.

Positions have no gradient, so the searches run on the host whatever the device, and only their results are sent.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.geometry.box_tree import BoxTree, box_tree, nearest, sample_farthest
from pipeline.ops.cpu.lanes import raw
from pipeline.ops.dense import gathered
from pipeline.ops.transfer import sent
from pipeline.records import Array

INTERPOLATED_FROM = 3  # nearest points
TOUCHING = 1e-8  # metres; a nearer point weighs no more


@dataclass(frozen=True)
class Clouds:
    """The samples of a batch, end to end. No search crosses from one to another."""

    xyz: Tensor  # (n, 3) float32
    sizes: list[int]  # none of which is 0

    def farthest(self, counts: list[int]) -> tuple["Clouds", Tensor]:
        """So many points of each sample, each as far as can be from those before it; and their indices."""
        chosen = [np.empty(count, np.int64) for count in counts]
        for (first, tree), own in zip(self._trees, chosen, strict=True):
            sample_farthest(*tree, own)
            own += first
        rows = sent(np.concatenate(chosen), self.xyz.device)
        return Clouds(self.xyz[rows], counts), rows

    def nearest(self, queries: "Clouds", k: int) -> Tensor:
        """(m, k): each query's nearest points, in order. In a sample of under k points, the nearest repeats."""
        return self._search(queries, k)[0]

    def in_ball(self, queries: "Clouds", radius: float, k: int) -> Tensor:
        """(m, k): the first points, by index, within `radius` of each query. The first fills up the rest."""
        return self._search(queries, k, ball=radius**2)[0]

    def offsets(self, queries: "Clouds", neighbours: Tensor) -> Tensor:
        """(m, k, 3): from each query to its neighbours."""
        return gathered(self.xyz, neighbours) - queries.xyz[:, None]

    def interpolate(self, values: Tensor, queries: "Clouds", power: float) -> Tensor:
        """(m, C): a mean of the values at each query's nearest points, weighted by the inverse distance to `power`."""
        neighbours, squares = self._search(queries, INTERPOLATED_FROM)
        weights = squares.clamp(min=TOUCHING**2) ** (-power / 2)
        weights = weights / weights.sum(1, keepdim=True)
        return F.embedding_bag(neighbours, values.float(), mode="sum", per_sample_weights=weights).to(values.dtype)

    def _search(self, queries: "Clouds", k: int, ball: float = 0) -> tuple[Tensor, Tensor]:
        """The points, and their keys in `nearest`, which are infinite for the repeats."""
        threads = torch.get_num_threads()

        def search(first: int, tree: BoxTree, places: Tensor) -> tuple[Array, Array]:
            found, keys = nearest(tree, raw(places), k, ball)
            return first + found, keys

        samples = zip(self._trees, queries._on_host(), strict=True)
        shares = [(first, tree, some) for (first, tree), (_, places) in samples for some in places.chunk(threads)]
        with ThreadPoolExecutor(threads) as pool:
            found, keys = map(np.concatenate, zip(*pool.map(lambda share: search(*share), shares), strict=True))
        found = np.where(keys < np.inf, found, found[:, :1])
        return sent(found, self.xyz.device), sent(keys, self.xyz.device)

    @cached_property
    def _trees(self) -> list[tuple[int, BoxTree]]:
        return [(first, box_tree(raw(xyz))) for first, xyz in self._on_host()]

    def _on_host(self) -> Iterator[tuple[int, Tensor]]:
        """Each sample's first index and its points."""
        return zip(accumulate(self.sizes, initial=0), self.xyz.cpu().contiguous().split(self.sizes), strict=False)


def farthest_reference(xyz: Tensor, count: int) -> Tensor:
    """Like the two below, for one sample."""
    chosen = [0]
    gaps = torch.full((len(xyz),), torch.inf)
    while len(chosen) < count:
        gaps = gaps.minimum((xyz - xyz[chosen[-1]]).square().sum(1))
        chosen.append(int(gaps.argmax()))
    return torch.tensor(chosen)


def nearest_reference(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    order = (queries[:, None] - xyz).square().sum(2).argsort(1)
    return torch.cat([order, order[:, :1].expand(-1, k)], 1)[:, :k]


def in_ball_reference(xyz: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    balls = [((xyz - query).square().sum(1) < radius**2).nonzero()[:, 0] for query in queries]
    return torch.stack([torch.cat([ball, ball[:1].expand(k)])[:k] for ball in balls])
