"""Labelling by words."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pipeline.settings.base import Limits, Section, Weight


@dataclass(frozen=True)
class WordsSettings(Section):
    """`patches` decides how the views are encoded. The rest act only when words are matched, which takes seconds."""

    name: Literal["words"] = "words"
    patches: Annotated[int, Limits(ge=16, le=4096)] = 28 * 21  # in an image: three times CLIP ViT-B/16's own number
    geometry_weight: Weight = 1.0  # of what slope, height and plane say for a floor, a ceiling or a wall
    head_start: Weight = 1.5  # logits by which an everyday word may lead before a region is unknown
    min_evidence: Weight = 80.0  # logits by which an object's points must lead the everyday words, in all

    uses_maps: ClassVar[bool] = False
    uses_views: ClassVar[bool] = False
