"""Gathers the head's cues over a scene's blocks, clusters them, and keeps the best masks."""

from collections.abc import Sequence

import numpy as np
import torch

from pipeline.instances.base import DecoderInputs, ForwardPass, InstanceDecoder, Mask, Voters, Votes
from pipeline.instances.candidates import Candidates, find_candidates, find_nodes
from pipeline.instances.offsets.clustering import Clustering, cluster, describe
from pipeline.instances.offsets.head import Cues
from pipeline.instances.offsets.ranker import Ranker
from pipeline.instances.selection import best_masks, scores_by_rule


class Decoder(InstanceDecoder):
    """Where blocks overlap, a point keeps the cues from the last of them."""

    def __init__(self, inputs: DecoderInputs) -> None:
        super().__init__(inputs)
        count = len(inputs.xyz)
        self.offset = np.zeros((count, 3), np.float32)
        self.embedding = np.zeros((count, 0), np.float32)  # its width follows the number of turns
        self.objectness = np.zeros(count, np.float32)  # probability
        self.block = np.zeros(count, np.int32)

    def collect(self, voters: Voters, passes: Sequence[ForwardPass]) -> None:
        cues = _merged([_of_voters(each) for each in passes])
        if not self.embedding.size:
            self.embedding = np.zeros((len(self.block), cues.embedding.shape[1]), np.float32)
        self.offset[voters.points] = cues.offset.cpu().numpy()
        self.embedding[voters.points] = cues.embedding.cpu().numpy()
        self.objectness[voters.points] = cues.objectness.sigmoid().cpu().numpy()
        self.block[voters.points] = voters.block

    def decode(self, votes: Votes) -> list[Mask]:
        if (proposal := self.propose(votes)) is None:
            return []
        found, clustering = proposal
        settings = self.inputs.settings
        if self.inputs.learned_scores:
            score = Ranker(**self.inputs.learned_scores).scores(found, clustering, settings)
        else:
            score = scores_by_rule(found, settings)
        return best_masks(found, score, settings)

    def propose(self, votes: Votes) -> tuple[Candidates, Clustering] | None:
        """The rival masks and the clustering that gave them, or None if there are none."""
        inputs = self.inputs
        if (nodes := find_nodes(self.objectness, inputs)) is None:
            return None
        first = nodes.first
        radius = inputs.settings.radius * inputs.voxel_size
        descriptors = describe(inputs.xyz[first], self.offset[first], self.embedding[first], radius)
        clustering = cluster(descriptors, self.block[first], nodes.size, inputs.settings.min_points, inputs.threads)
        found = find_candidates(nodes, clustering.partitions, votes, inputs)
        return None if found is None else (found, clustering)


def _of_voters(forward_pass: ForwardPass) -> Cues:
    """A row for each voter, with offsets in the scene's own frame."""
    cues: Cues = forward_pass.cues
    if forward_pass.turn is not None:
        cues = cues._replace(offset=cues.offset @ torch.as_tensor(forward_pass.turn).to(cues.offset))
    return Cues(*(part.index_select(0, forward_pass.token) for part in cues))


def _merged(turns: list[Cues]) -> Cues:
    """Offsets and objectness are averaged. Embeddings do not compare between turns, so they lie side by side."""
    if len(turns) == 1:
        return turns[0]
    offsets, embeddings, objectness = zip(*turns, strict=True)
    embedding = torch.cat(embeddings, 1) * (1 / len(turns)) ** 0.5  # which keeps distances at their usual scale
    return Cues(torch.stack(offsets).mean(0), embedding, torch.stack(objectness).mean(0))
