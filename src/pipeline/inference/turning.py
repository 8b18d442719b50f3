"""Test-time voting: a network that looks at each sample from several sides."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import nn

from pipeline.models.base import ObjectCues, Output
from pipeline.records import Array
from pipeline.records.samples import Sample

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))  # so that no two turns share a voxel grid


class Turning(nn.Module):
    """Its tokens are the points themselves, as each turn cuts other voxels."""

    def __init__(self, network: nn.Module, turns: int) -> None:
        super().__init__()
        self.network, self.turns = network, [_turn(number) for number in range(turns)]

    def forward(self, samples: Sequence[Sample]) -> Output:
        """Probabilities and offsets are averaged. Embeddings do not compare between turns, so they lie side by side."""
        share, total, cues = 1 / len(self.turns), torch.zeros(()), []
        for turn in self.turns:
            output = self.network([sample.turned(turn) for sample in samples])
            total = output.logits.softmax(1, dtype=torch.float32).index_select(0, output.token).add_(total)
            if found := output.objects:
                with torch.autocast(total.device.type, enabled=False):
                    offset = found.offset @ torch.as_tensor(turn).to(found.offset)
                parts = offset, found.embedding * share**0.5, found.objectness
                cues.append([part.index_select(0, output.token) for part in parts])
        objects = None
        if cues:
            offsets, embeddings, objectness = zip(*cues, strict=True)
            objects = ObjectCues(
                torch.stack(offsets).mean(0), torch.cat(embeddings, 1), torch.stack(objectness).mean(0)
            )
        logits = total.log_()
        return Output(torch.arange(len(logits), device=logits.device), logits, logits, objects)


def _turn(number: int) -> Array:
    """Every other one is mirrored."""
    return Rotation.from_euler("z", number * GOLDEN_ANGLE).as_matrix() * ((-1) ** number, 1, 1)
