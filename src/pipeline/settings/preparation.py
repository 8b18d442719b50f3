"""How a scene becomes points, views and blocks."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pipeline.settings.base import Limits, Positive, Section

MAX_VIEWS = 1024


@dataclass(frozen=True)
class SamplingSettings(Section):
    method: Literal["vertices", "surface", "even"] = "vertices"
    spacing: Annotated[float, Limits(ge=1e-4, le=100)] = 0.02  # metres between surface samples
    keep: Annotated[float, Limits(gt=0, le=1)] = 1.0  # share left after thinning the densest regions


@dataclass(frozen=True)
class NormalSettings(Section):
    neighbours: Annotated[int, Limits(ge=3, le=256)] = 16


@dataclass(frozen=True)
class ViewSettings(Section):
    count: Annotated[int, Limits(ge=1, le=MAX_VIEWS)] = 32
    select: Literal["uniform", "coverage"] = "uniform"
    area_per_view: Annotated[float, Limits(ge=1e-4)] | None = None  # m² of surface; a large scan gets over `count`
    virtual: bool = False  # render views even where frames were recorded
    cameras: Literal["turning", "fixed"] = "turning"  # whether the search for virtual cameras turns with the scan
    lit: bool = False  # make renderings look like photos; the paper's show the bare colours


@dataclass(frozen=True)
class EncoderSettings(Section):
    name: str = "clip-l14-336"
    second_look: Annotated[float, Limits(ge=0.5, le=2)] | None = None  # times the size, of a second, mirrored pass


@dataclass(frozen=True)
class ProjectionSettings(Section):
    depth_tolerance: Positive = 0.05
    pooling: Literal["mean", "central"] = "mean"


@dataclass(frozen=True)
class BlockSettings(Section):
    shape: Literal["chunks", "cubes"] = "chunks"
    max_points: Annotated[int, Limits(ge=256)] = 250_000  # chunks
    size: Annotated[float, Limits(ge=0.01, le=10_000)] = 1.5  # cubes
    stride: Positive = 0.75  # cubes

    def __post_init__(self) -> None:
        if not self.size / 4 <= self.stride <= self.size:
            raise ValueError("`stride` must lie between a quarter of `size` and `size`")
