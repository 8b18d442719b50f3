"""Small layers that backbones and heads share."""

from torch import Tensor, nn

from pipeline.ops.dense import GELU, Linear


class Mlp(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__(Linear(inputs, hidden), GELU(), Linear(hidden, outputs))

    def forward(self, x: Tensor) -> Tensor:
        first, _, last = self
        return last(first(x), gelu_first=True)  # fused, so that the GELU's output is not kept for the backward pass


def linear_norm_relu(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())
