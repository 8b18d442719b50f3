"""An experiment and a study. The defaults are CLIP-cRSE's; `presets.yaml` holds the other starting points."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pipeline.settings.base import Limits, Section, Whole
from pipeline.settings.models import (
    CrseSettings,
    GroupingSettings,
    LossSettings,
    ModelSettings,
    TrainingSettings,
    VotingSettings,
)
from pipeline.settings.preparation import (
    BlockSettings,
    EncoderSettings,
    NormalSettings,
    ProjectionSettings,
    SamplingSettings,
    ViewSettings,
)

Preset = Literal["full", "cpu"]
AFTER_TRAINING = "voting", "grouping"  # the sections that change a prediction and no network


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

    @property
    def model_modules(self) -> tuple[str, ...]:
        """The modules that these settings pick from tables, which no import statement shows."""
        return (f"pipeline.models.{self.model.name}",)

    def __post_init__(self) -> None:
        if self.start_from and self.trained:
            raise ValueError("set `start_from` to fine-tune a model or `trained` to score it, but not both")
        if self.grouping.scores == "learned" and self.model.name != "crse":
            raise ValueError("only crse has the instance head that learned scores need; set `grouping.scores` to rule")


@dataclass(frozen=True)
class Study(Section):
    variants: Annotated[dict[str, dict[str, Any]], Limits(min_length=1)]
    common: dict[str, Any] | None = None
    seeds: Annotated[tuple[Whole, ...], Limits(min_length=1)] = (41, 42, 43)
