"""The semantic heads, which turn each token's feature into a logit for each class."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pipeline.models.base import Features
from pipeline.models.layers import Mlp, linear_norm_relu
from pipeline.ops.dense import Linear


class SemanticHead(nn.Module):
    layers: nn.Sequential
    dropout: nn.Dropout

    @property
    def classifier(self) -> nn.Module:
        """The last layer, which has a row for each class."""
        return self.layers[-1]

    def forward(self, features: Features) -> Tensor:
        return self.layers(self.dropout(features.values))


class LinearHead(SemanticHead):
    def __init__(self, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.Sequential(Linear(width, classes))


class MlpHead(SemanticHead):
    """CLIP-cRSE's, section 3.5."""

    def __init__(self, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.layers = Mlp(width, width, classes)


class ContextHead(SemanticHead):
    """LT-CM-GACNet++'s. Each token is classified together with the maximum over its sample."""

    def __init__(self, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.refine = linear_norm_relu(width, width)
        # One layer on the two joined, split in halves so that the second half runs once for each sample.
        self.local = Linear(width, width, bias=False)
        self.context = Linear(width, width, bias=False)
        self.layers = nn.Sequential(
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Dropout(dropout),
            linear_norm_relu(width, width // 2),
            nn.Dropout(dropout),
            Linear(width // 2, classes),
        )

    def forward(self, features: Features) -> Tensor:
        refined = self.refine(features.values)
        maxima = torch.stack([tokens.max(0).values for tokens in refined.split(features.sizes)])
        sizes = torch.tensor(features.sizes, device=refined.device)
        sample = torch.repeat_interleave(sizes, output_size=len(refined))
        return self.layers(self.local(refined) + self.context(maxima).index_select(0, sample))


SEMANTIC_HEADS: dict[str, Callable[[int, int, float], SemanticHead]] = {
    "linear": LinearHead,
    "mlp": MlpHead,
    "context": ContextHead,
}
