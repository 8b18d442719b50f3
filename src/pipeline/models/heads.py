"""The semantic and instance heads of CLIP-cRSE (section 3.5)."""

from torch import Tensor, nn

from pipeline.models.base import ObjectCues
from pipeline.ops.dense import GELU, Linear

EMBEDDING_WIDTH = 8
OFFSET_VOXELS = 25  # the length of a unit offset, in voxels


class Mlp(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__(Linear(inputs, hidden), GELU(), Linear(hidden, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self[2](self[0](x), gelu_first=True)


class InstanceHead(nn.Module):
    def __init__(self, channels: int, voxel_size: float) -> None:
        super().__init__()
        self.unit = OFFSET_VOXELS * voxel_size
        self.layers = Mlp(channels, channels, 3 + EMBEDDING_WIDTH + 1)

    def forward(self, features: Tensor) -> ObjectCues:
        offset, embedding, objectness = self.layers(features).float().split([3, EMBEDDING_WIDTH, 1], 1)
        return ObjectCues(offset * self.unit, embedding, objectness[:, 0])
