"""Objects as the connected components of each class. It has no head, so objects of one class that touch are one."""

from pipeline.geometry.graphs import connected, near_pairs
from pipeline.instances.base import InstanceDecoder, Mask, Votes
from pipeline.instances.candidates import find_candidates, find_nodes
from pipeline.instances.selection import best_masks, scores_by_rule


class Decoder(InstanceDecoder):
    def decode(self, votes: Votes) -> list[Mask]:
        inputs = self.inputs
        label = votes.ranked[:, 0]
        if (nodes := find_nodes(inputs.has_objects[label], inputs)) is None:
            return []
        radius = inputs.settings.radius * inputs.voxel_size
        touching = near_pairs(inputs.xyz[nodes.first] / radius, 1)
        component = connected(touching, label[nodes.first])
        if (found := find_candidates(nodes, [component], votes, inputs)) is None:
            return []
        return best_masks(found, scores_by_rule(found, inputs.settings), inputs.settings)
