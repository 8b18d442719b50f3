"""Running a network over a scene's blocks, and summing the votes of those that overlap."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from pipeline.devices import Backend
from pipeline.inference.scene import Scene
from pipeline.models.base import Output
from pipeline.records import Array
from pipeline.records.samples import Sample
from pipeline.records.scans import Blocks

RANKS = 3
BATCH_POINTS = 16_384  # small groups are run together up to this many points


@dataclass(frozen=True)
class Votes:
    """For each of a scene's points."""

    ranked: Array  # (P, RANKS) int32
    probability: Array  # (P, RANKS) float32
    cues: Array | None  # (P, 3 + E + 1): offset, embedding and objectness, where the network has that head
    block: Array  # (P,) where the cues come from; embeddings compare only within a block
    superpoint: Array | None = None  # (P,) where the points of each are to share a class and an object


@torch.inference_mode()
def vote(network: torch.nn.Module, scene: Scene, backend: Backend, group_size: int | None) -> Votes:
    """A point's sum is kept only until its last block has run, so memory follows the block and not the scene."""
    count, device = len(scene.xyz), backend.device
    ranked, probability = np.zeros((count, RANKS), np.int32), np.zeros((count, RANKS), np.float32)
    cues, block_of = None, np.zeros(count, np.int32)
    due = np.bincount(scene.blocks.members[scene.blocks.core], minlength=count)
    waiting, sums = np.zeros(0, np.int32), None

    for batch in _batches(scene.blocks, group_size):
        with backend.autocast():
            output = network([scene.sample(members) for _, members, _ in batch])
        core = np.concatenate([flags for *_, flags in batch])
        points = np.concatenate([members for _, members, _ in batch])[core]
        token = output.token[torch.as_tensor(core, device=device)]
        if (found := _cues(output, token)) is not None:
            cues = np.zeros((count, found.shape[1]), np.float32) if cues is None else cues
            cues[points] = found
            block_of[points] = np.repeat([block for block, *_ in batch], [len(flags) for *_, flags in batch])[core]

        np.subtract.at(due, points, 1)
        votes = output.logits.softmax(1, dtype=torch.float32).index_select(0, token)
        votes = votes if sums is None else torch.cat([sums, votes])
        waiting, slot = np.unique(np.concatenate([waiting, points]), return_inverse=True)
        sums = votes.new_zeros(len(waiting), votes.shape[1]).index_add_(0, torch.as_tensor(slot, device=device), votes)
        done = due[waiting] == 0
        finished = torch.as_tensor(done, device=device)
        ranked[waiting[done]], probability[waiting[done]] = best_ranks(sums[finished])
        waiting, sums = waiting[~done], sums[~finished]
    return Votes(ranked, probability, cues, block_of)


@torch.inference_mode()
def vote_once(network: torch.nn.Module, sample: Sample, backend: Backend) -> Votes:
    """For a sample that is a scene of its own."""
    with backend.autocast():
        output = network([sample])
    token, (ranked, probability) = output.token.cpu(), best_ranks(output.logits.softmax(1, dtype=torch.float32))
    return Votes(ranked[token], probability[token], _cues(output, output.token), np.zeros(len(token), np.int32))


def _cues(output: Output, token: torch.Tensor) -> Array | None:
    if (found := output.objects) is None:
        return None
    return torch.cat([found.offset, found.embedding, found.objectness.sigmoid()[:, None]], 1)[token].cpu().numpy()


def best_ranks(sums: torch.Tensor) -> tuple[Array, Array]:
    """With fewer classes than ranks, the last one repeats with probability 0."""
    values, labels = sums.topk(min(RANKS, sums.shape[1]))
    padding = (0, 0), (0, RANKS - values.shape[1])
    return np.pad(labels.cpu(), padding, "edge"), np.pad((values / sums.sum(1, keepdim=True)).cpu(), padding)


def _batches(blocks: Blocks, group_size: int | None) -> Iterator[list[tuple[int, Array, Array]]]:
    """Lists of (block, members, which of them vote). Every member of every block votes exactly once."""
    batch: list[tuple[int, Array, Array]] = []
    for block in range(len(blocks)):
        members, core = blocks.members[blocks.span(block)], blocks.core[blocks.span(block)]
        size = min(group_size or len(members), len(members))
        order = np.random.default_rng(block).permutation(len(members)) if size < len(members) else np.arange(size)
        for first in range(0, len(members), size):
            # The last group is topped up with earlier members, which only give it the density it was trained on.
            places = np.arange(min(first, len(members) - size), min(first + size, len(members)))
            if batch and sum(len(flags) for *_, flags in batch) + size > BATCH_POINTS:
                yield batch
                batch = []
            batch.append((block, members[order[places]], core[order[places]] & (places >= first)))
    yield batch
