"""Every setting, with its type and range. The defaults are CLIP-cRSE's; `presets.yaml` holds the other starting points.

These are plain dataclasses, so that the models can take them where pydantic is not installed.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal


class Limits:
    """Bounds that pydantic adds to a field's own schema."""

    def __init__(self, **bounds: Any) -> None:
        self.bounds = bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), **self.bounds}


Count = Annotated[int, Limits(ge=1)]
Whole = Annotated[int, Limits(ge=0)]
Positive = Annotated[float, Limits(gt=0)]
Weight = Annotated[float, Limits(ge=0)]
Share = Annotated[float, Limits(ge=0, lt=1)]
Chance = Annotated[float, Limits(ge=0, le=1)]
Name = Annotated[str, Limits(pattern=r"^\w[\w.+-]*$")]
Preset = Literal["full", "cpu"]
MAX_VIEWS = 1024
AFTER_TRAINING = "voting", "grouping"  # the sections that change a prediction and no network


class Section:
    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False, "coerce_numbers_to_str": True}


Convention = Literal["opencv", "opengl", "opencv-inverted", "opengl-inverted"]


@dataclass(frozen=True)
class ScanSettings(Section):
    """How to read a user's own scan."""

    units: Literal["auto", "m", "cm", "mm", "ft", "in"] | Positive = "auto"  # or the metres in one unit
    up: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = "auto"


@dataclass(frozen=True)
class FrameSettings(Section):
    """How to read recorded frames."""

    poses: Convention = "opencv"  # camera axes; inverted poses are world-to-camera
    depth_scale: Positive = 1000.0  # a depth image's units in a metre
    min_agreement: Share = 0.5


@dataclass(frozen=True)
class DatasetSettings(Section):
    format: Literal["scannet", "scannetpp", "s3dis", "folder", "synthetic"]
    root: str | None = None
    images: Literal["auto", "dslr", "dslr_undistorted", "iphone"] = "auto"  # scannetpp
    test_area: Annotated[int, Limits(ge=1, le=6)] = 5  # s3dis
    train_rooms: Count = 8  # synthetic
    val_rooms: Count = 3  # synthetic
    hard: bool = False  # synthetic
    scan: ScanSettings = ScanSettings()  # folder
    frames: FrameSettings = FrameSettings()

    def __post_init__(self) -> None:
        if self.root is None and self.format != "synthetic":
            raise ValueError("set `root` to the dataset's folder")


@dataclass(frozen=True)
class SamplingSettings(Section):
    method: Literal["vertices", "surface"] = "vertices"
    spacing: Positive = 0.02  # metres between surface samples
    keep: Annotated[float, Limits(gt=0, le=1)] = 1.0  # share left after thinning the densest regions


@dataclass(frozen=True)
class NormalSettings(Section):
    neighbours: Annotated[int, Limits(ge=3, le=256)] = 16


@dataclass(frozen=True)
class ViewSettings(Section):
    count: Annotated[int, Limits(ge=1, le=MAX_VIEWS)] = 32
    select: Literal["uniform", "coverage"] = "uniform"
    virtual: bool = False  # render views even where frames were recorded


@dataclass(frozen=True)
class EncoderSettings(Section):
    name: str = "clip-l14-336"


@dataclass(frozen=True)
class ProjectionSettings(Section):
    depth_tolerance: Positive = 0.05
    pooling: Literal["mean", "central"] = "mean"


@dataclass(frozen=True)
class BlockSettings(Section):
    shape: Literal["chunks", "cubes"] = "chunks"
    max_points: Annotated[int, Limits(ge=256)] = 250_000  # chunks
    size: Positive = 1.5  # cubes
    stride: Positive = 0.75  # cubes

    def __post_init__(self) -> None:
        if not self.size / 4 <= self.stride <= self.size:
            raise ValueError("`stride` must lie between a quarter of `size` and `size`")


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
    def cut_size(self) -> int | None:
        """The side of the image patch that each point needs, if any."""
        return self.patch_size if self.rgb == "patches" else None


ModelSettings = CrseSettings | GacnetSettings
MODEL_SETTINGS: dict[str, type[ModelSettings]] = {"crse": CrseSettings, "gacnet": GacnetSettings}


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


@dataclass(frozen=True)
class Experiment(Section):
    dataset: str = ""  # open in one that is only there to be extended
    labels: str | None = None
    split: Literal["val", "test", "held_out"] = "val"  # held_out: test if it has labels, else val
    train_on: Literal["train", "train+val"] = "train"
    preset: Preset = "full"
    start_from: str | None = None  # a trained model's folder
    trained: str | None = None  # the same, to score as it is
    sampling: SamplingSettings = SamplingSettings()
    normals: NormalSettings = NormalSettings()
    views: ViewSettings = ViewSettings()
    encoder: EncoderSettings = EncoderSettings()
    projection: ProjectionSettings = ProjectionSettings()
    blocks: BlockSettings = BlockSettings()
    model: ModelSettings = CrseSettings()
    losses: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()
    voting: VotingSettings = VotingSettings()
    grouping: GroupingSettings = GroupingSettings()

    def __post_init__(self) -> None:
        if self.start_from and self.trained:
            raise ValueError("set `start_from` to fine-tune a model or `trained` to score it, but not both")
        if self.grouping.scores == "learned" and self.model.name != "crse":
            raise ValueError("only crse has the instance head that learned scores need; set `grouping.scores` to rule")


@dataclass(frozen=True)
class ComputeSettings(Section):
    """How the work is done. None of this is in any cache key."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    micro_batch: Count | None = None  # blocks per forward pass; gradients accumulate up to the batch size
    processes: Count = 1  # that train together, each on a GPU of its own
    scenes_per_job: Count = 64
    scene_memory_gb: Positive = 4.0  # for scenes kept between training steps
    checkpoint_seconds: Weight = 120.0


@dataclass(frozen=True)
class Study(Section):
    variants: Annotated[dict[str, dict[str, Any]], Limits(min_length=1)]
    common: dict[str, Any] | None = None
    seeds: Annotated[tuple[Whole, ...], Limits(min_length=1)] = (41, 42, 43)
