"""What each per-scene artifact is made from. A key covers exactly this, and the stage's code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.settings.experiment import Experiment


@dataclass(frozen=True)
class Step:
    rule: str
    needs: tuple[str, ...]
    settings: Callable[[Experiment], dict[str, Any]]
    raw: Literal["scan", "truth", "frames"] | None = None  # the raw files it reads, through the dataset's reader


STEPS = {
    "scan": Step("ingest", (), lambda e: {}, raw="scan"),
    "truth": Step("ingest", ("scan",), lambda e: {}, raw="truth"),
    "points": Step(
        "sample_mesh",
        ("scan",),
        lambda e: {"sampling": e.sampling, "neighbours": e.normals.neighbours if e.sampling.keep < 1 else 0},
    ),
    "normals": Step("estimate_normals", ("scan", "points"), lambda e: {"normals": e.normals}),
    "views": Step("select_views", ("scan",), lambda e: {"views": e.views}, raw="frames"),
    "maps": Step("encode_views", ("views",), lambda e: {"encoder": e.encoder}),
    "links": Step("project", ("points", "views"), lambda e: {"projection": e.projection}),
    "blocks": Step("make_blocks", ("points",), lambda e: {"blocks": e.blocks}),
}


def model_inputs(experiment: Experiment) -> tuple[str, ...]:
    """The kinds of artifact that training and prediction both read."""
    images = ("maps",) if experiment.model.uses_maps else ("views",) if experiment.model.uses_views else ()
    return "points", "normals", "links", "blocks", *images
