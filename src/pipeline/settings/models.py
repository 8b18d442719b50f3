"""What every network's `model` section holds, and the two papers' networks.

Sizes have upper limits, far above any published one, so that a slip or an edited model card cannot exhaust a machine.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pipeline.settings.base import Count, Limits, Section, Share, Weight

MAX_STAGES = 16
MAX_PATCH_PIXELS = 1024 * 224**2  # in the image patches of one sample

Width = Annotated[int, Limits(ge=1, le=8192)]  # channels
Depth = Annotated[int, Limits(ge=1, le=64)]  # layers
SemanticHeadName = Literal["linear", "mlp", "context"]


@dataclass(frozen=True)
class BackboneInputs:
    """What a backbone wants of its samples, beyond positions, colours and normals."""

    maps: bool = False  # the frozen encoder's feature maps
    patch_size: int | None = None  # pixels along an image patch around each point
    max_points: int | None = None  # a larger block is thinned in training, and predicted in groups of this size


@dataclass(frozen=True)
class BackboneSettings(Section):
    """What the `model` section of every network holds. A backbone adds its own settings, and may change defaults."""

    name: str
    voxel_size: Annotated[float, Limits(ge=1e-4, le=10)] = 0.02  # metres; grouping and augmentation lengths follow it
    semantic_head: SemanticHeadName = "mlp"
    dropout: Share = 0.0  # in the semantic head
    probe: bool = False  # a probe is fitted first, and the network learns what to change in its logits

    has_network: ClassVar[bool] = True

    @property
    def inputs(self) -> BackboneInputs:
        return BackboneInputs()

    @property
    def uses_maps(self) -> bool:
        return self.inputs.maps or self.probe

    @property
    def uses_views(self) -> bool:
        return self.inputs.patch_size is not None

    @property
    def module(self) -> str:
        """The module that defines this backbone's `Network`."""
        return f"pipeline.models.backbones.{self.name}"


@dataclass(frozen=True)
class ProbeSettings(BackboneSettings):
    name: Literal["probe"] = "probe"
    semantic_head: SemanticHeadName = "linear"
    probe: bool = True

    has_network: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "probe", True)  # whatever it has inherited from a network


@dataclass(frozen=True)
class CrseSettings(BackboneSettings):
    name: Literal["crse"] = "crse"
    depths: Annotated[tuple[Depth, ...], Limits(max_length=MAX_STAGES)] = (2, 4, 9, 4)
    channels: tuple[Width, ...] = (48, 96, 192, 384)
    heads: tuple[Count, ...] = (6, 6, 12, 24)
    strides: tuple[Annotated[int, Limits(ge=2, le=4)], ...] = (3, 2, 2)
    window_edges: tuple[Annotated[int, Limits(ge=2, le=16)], ...] = (5, 7, 7, 7)
    window_capacity: Annotated[int, Limits(ge=1, le=256)] = 32
    drop_path: Share = 0.3
    image_input: bool = True
    image_width: Width | Literal["full"] = 32
    image_norm: bool = False
    image_skips: bool = False
    normals: bool = False
    height: bool = False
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
    def inputs(self) -> BackboneInputs:
        return BackboneInputs(maps=self.image_input or self.image_skips or self.residual != "none")

    @property
    def streams(self) -> bool:
        """Whether the fused attention kernel runs. It cannot express two of the residuals."""
        return self.attention == "streaming" and self.residual not in ("mlp", "coupled")


@dataclass(frozen=True)
class GacnetSettings(BackboneSettings):
    name: Literal["gacnet"] = "gacnet"
    semantic_head: SemanticHeadName = "context"
    dropout: Share = 0.3
    block_points: Annotated[int, Limits(ge=16, le=8192)] = 1024
    neighbours: Annotated[int, Limits(ge=2, le=64)] = 16
    channels: Annotated[tuple[Width, ...], Limits(min_length=1, max_length=MAX_STAGES)] = (64, 64, 128, 256)
    width: Annotated[int, Limits(ge=2, le=8192)] = 256
    rgb: Literal["patches", "maps", "none"] = "patches"
    patch_size: Annotated[int, Limits(ge=16, le=224)] = 32
    fusion: Literal["attention", "concat"] = "attention"

    def __post_init__(self) -> None:
        if self.rgb == "patches" and self.block_points * self.patch_size**2 > MAX_PATCH_PIXELS:
            raise ValueError(
                f"a block's patches are over {MAX_PATCH_PIXELS:,} pixels; lower `patch_size` or `block_points`"
            )

    @property
    def inputs(self) -> BackboneInputs:
        return BackboneInputs(
            maps=self.rgb == "maps",
            patch_size=self.patch_size if self.rgb == "patches" else None,
            max_points=self.block_points,
        )
