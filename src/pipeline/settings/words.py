"""Labelling by words."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pipeline.settings.base import Section


@dataclass(frozen=True)
class WordsSettings(Section):
    name: Literal["words"] = "words"
    patches: int = 28 * 21  # in an image: three times as many as CLIP was trained with

    uses_maps: ClassVar[bool] = False
    uses_views: ClassVar[bool] = False
