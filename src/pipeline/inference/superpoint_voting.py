"""Voting within superpoints, which are computed here, as test scans come without any."""

from dataclasses import replace

import torch
from scipy import sparse

from pipeline.geometry.graphs import near_pairs
from pipeline.geometry.superpoints import find_superpoints
from pipeline.inference.scene import Scene
from pipeline.inference.voting import best_ranks
from pipeline.instances.base import Votes
from pipeline.records.predictions import RANKS

REACH = 3  # voxels between neighbours


def within_superpoints(votes: Votes, scene: Scene, voxel_size: float) -> Votes:
    """Each point takes its superpoint's mean probabilities. Grouping then keeps the superpoints whole."""
    pairs = near_pairs(scene.xyz, REACH * voxel_size)
    superpoint = find_superpoints(scene.xyz, scene.normal, scene.points.rgb, pairs, voxel_size)
    sums = sparse.csr_array((votes.probability.ravel(), (superpoint.repeat(RANKS), votes.ranked.ravel())))
    ranked, probability = best_ranks(torch.as_tensor(sums.toarray()))
    return replace(votes, ranked=ranked[superpoint], probability=probability[superpoint], superpoint=superpoint)
