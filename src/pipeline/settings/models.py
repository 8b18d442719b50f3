"""The networks, and how they learn and predict."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pipeline.settings.base import Chance, Count, Limits, Positive, Section, Share, Weight, Whole


@dataclass(frozen=True)
class CrseSettings(Section):
    name: Literal["crse"] = "crse"
    voxel_size: Positive = 0.02
    depths: tuple[Count, ...] = (2, 4, 9, 4)
    channels: tuple[Count, ...] = (48, 96, 192, 384)
    heads: tuple[Count, ...] = (6, 6, 12, 24)
    strides: tuple[Annotated[int, Limits(ge=2, le=4)], ...] = (3, 2, 2)
    window_edges: tuple[Annotated[int, Limits(ge=2, le=16)], ...] = (5, 7, 7, 7)
    window_capacity: Count = 32
    drop_path: Share = 0.3
    image_input: bool = True
    image_width: Count | Literal["full"] = 32
    image_skips: bool = False
    normals: bool = False
    geometry_bias: bool = True
    color_bias: bool = True
    residual: Literal["cosine", "l2", "mlp", "coupled", "none"] = "cosine"
    coefficient: Literal["per_head", "softplus", "free"] | Weight = "per_head"
    attention: Literal["streaming", "materialised"] = "streaming"

    def __post_init__(self) -> None:
        if not len(self.depths) == len(self.channels) == len(self.heads) == len(self.window_edges):
            raise ValueError("`depths`, `channels`, `heads` and `window_edges` need one entry per stage")
        if len(self.strides) != len(self.depths) - 1:
            raise ValueError("`strides` needs one entry fewer than `depths`")
        if any(channels % heads for channels, heads in zip(self.channels, self.heads, strict=True)):
            raise ValueError("each of `channels` must be a multiple of its `heads`")

    @property
    def uses_maps(self) -> bool:
        return self.image_input or self.image_skips or self.residual != "none"

    uses_views: ClassVar[bool] = False
    block_points: ClassVar[None] = None
    cut_size: ClassVar[None] = None


@dataclass(frozen=True)
class GacnetSettings(Section):
    name: Literal["gacnet"] = "gacnet"
    voxel_size: Positive = 0.02  # the network has no voxels; grouping and augmentation lengths follow this
    block_points: Annotated[int, Limits(ge=16, le=8192)] = 1024
    neighbours: Annotated[int, Limits(ge=2, le=64)] = 16
    channels: Annotated[tuple[Count, ...], Limits(min_length=1)] = (64, 64, 128, 256)
    width: Annotated[int, Limits(ge=2)] = 256
    rgb: Literal["patches", "maps", "none"] = "patches"
    patch_size: Annotated[int, Limits(ge=16, le=224)] = 32
    fusion: Literal["attention", "concat"] = "attention"
    dropout: Share = 0.3

    @property
    def uses_maps(self) -> bool:
        return self.rgb == "maps"

    @property
    def uses_views(self) -> bool:
        return self.rgb == "patches"

    @property
    def cut_size(self) -> int | None:
        """The side of the image patch that each point needs, if any."""
        return self.patch_size if self.rgb == "patches" else None


ModelSettings = CrseSettings | GacnetSettings


@dataclass(frozen=True)
class LossSettings(Section):
    """Weights beside the cross-entropy's 1."""

    lovasz: Weight = 1.0
    offset: Weight = 1.0
    objectness: Weight = 1.0
    embedding: Weight = 1.0
    prototype: Weight = 0.0
    prototype_momentum: Share = 0.9
    frequency_weights: bool = False


@dataclass(frozen=True)
class TrainingSettings(Section):
    epochs: Count | None = 600
    steps: Count | None = None
    batch_size: Annotated[int, Limits(ge=1, le=512)] = 4
    learning_rate: Positive = 0.001
    weight_decay: Weight = 0.05
    warmup_steps: Whole = 1500
    seed: Annotated[int, Limits(ge=0, lt=2**32)] = 42
    augment: bool = True  # the next four only apply with it
    mix: Chance = 0.0
    elastic: Annotated[float, Limits(ge=0, le=3)] = 0.0
    paste: Annotated[int, Limits(ge=0, le=64)] = 0  # objects for each sample, on average
    view_dropout: Chance = 0.0
    average: Share = 0.0  # of the schedule, over which the weights are averaged
    crop_points: Annotated[int, Limits(ge=256)] | None = None
    validations: Whole = 20
    patience: Count | None = None  # validations without a gain, after which training stops

    def __post_init__(self) -> None:
        if (self.epochs is None) == (self.steps is None):
            raise ValueError("set one of `epochs` and `steps`, and leave the other out or null")
        if self.patience and not self.validations:
            raise ValueError("`patience` needs `validations` above 0")


@dataclass(frozen=True)
class VotingSettings(Section):
    turns: Annotated[int, Limits(ge=1, le=16)] = 1
    superpoints: bool = False


@dataclass(frozen=True)
class GroupingSettings(Section):
    objectness: Share = 0.5
    radius: Positive = 8.0  # voxels between the predicted centres of one object's parts
    min_points: Count = 50
    nms_iou: Share = 0.3
    scores: Literal["rule", "learned"] = "rule"
