"""What labelling by words knows of a scan."""

from dataclasses import dataclass

from pipeline.records import Array


@dataclass(frozen=True)
class Regions:
    """A scan's S superpoints, described so that words can be matched to them."""

    feature: Array  # (S, C) float16 in the encoder's text space; zero far from anything seen
    size: Array  # (S,) points
    structure: Array  # (S, 3) float32 logits from geometry alone, for a floor, a ceiling and a wall
    pairs: Array  # (E, 2) int32: the regions that touch, or nearly
    region: Array  # (P,) each point's region
