"""The interactive 3D view that the pages share: what it is given, and how that is packed into a page."""

import base64
import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline.records import Array

MAX_POINTS = 1_000_000
DECK_GL = "pydeck/nbextension/static/index.js"  # the bundle that pydeck embeds in its own offline pages


@dataclass(frozen=True)
class Layer:
    """One way to colour the points."""

    title: str
    kind: Literal["colour", "classes", "objects", "ramp"]
    values: Array  # colour: (n, 3) uint8; classes and objects: from 0, or -1 for none; ramp: uint8
    names: Sequence[str] = ()  # of each class or object, then of none; for a ramp, of its two ends
    through: Array | None = None  # (n,) each point's row of `values`, where points share rows


def shown_points(count: int, most: int = MAX_POINTS) -> Array:
    """In a random order, so that the first few are a fair sample to draw while the view moves."""
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def coverage_layer(views: Array) -> Layer:
    return Layer(
        "View coverage",
        "ramp",
        np.where(views > 0, 63 + 24 * views.clip(0, 8), 0).astype(np.uint8),
        ("unseen", "8 views or more"),
    )


def object_layer(title: str, instance: Array, classes: Sequence[str]) -> Layer:
    """`classes` names the class of object 1, of object 2 and so on."""
    return Layer(title, "objects", instance - 1, [*(f"{n} {name}" for n, name in enumerate(classes, 1)), "none"])


def pack_scene(name: str, xyz: Array, layers: Sequence[Layer]) -> dict[str, Any]:
    """Positions go as 16 bits an axis, of a box that leaves out far strays."""
    low, high = np.quantile(xyz[:50_000], (0.002, 0.998), axis=0).astype(np.float64)
    margin = max((high - low).max() / 2, 1e-6)
    corner, step = low - margin, (high - low + 2 * margin) / 65535
    arrays: list[dict[str, str]] = []
    places: dict[int, int] = {}

    def add(values: Array) -> int:
        if id(values) not in places:
            narrow = (
                values.astype(np.promote_types(*map(np.min_scalar_type, (values.min(), -values.max() - 1))))
                if values.dtype.kind == "i"
                else values
            )
            places[id(values)] = len(arrays)
            arrays.append({"type": narrow.dtype.name, "data": _packed(narrow.tobytes())})
        return places[id(values)]

    steps = ((xyz - corner) / step).round().clip(0, 65535).astype(np.uint16)
    described = [
        {**vars(each), "values": add(each.values), "through": None if each.through is None else add(each.through)}
        for each in layers
    ]
    frame = {"corner": corner.tolist(), "step": step.tolist(), "low": low.tolist(), "high": high.tolist()}
    return {"name": name, **frame, "spacing": _spacing(xyz), "xyz": add(steps), "layers": described, "arrays": arrays}


def deck_gl() -> str:
    return _packed(Path(str(distribution("pydeck").locate_file(DECK_GL))).read_bytes())


def _spacing(xyz: Array) -> float:
    """From the nearest neighbours of a few points among a sample, as on a surface."""
    few, sample = xyz[:200], xyz[:10_000]
    distances = np.sort(np.linalg.norm(few[:, None] - sample, axis=2), axis=1)[:, min(4, len(sample) - 1)]
    return float(np.median(distances) * np.sqrt(np.pi / 4 * len(sample) / len(xyz)))


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 1, mtime=0)).decode()
