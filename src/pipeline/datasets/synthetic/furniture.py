"""Furniture as boxes and cylinders. A piece stands on z = 0, centred on the origin, with its back towards -y."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Part:
    base: Triple  # the middle of its underside
    size: Triple
    shade: float = 1.0
    round: bool = False


@dataclass(frozen=True)
class Kind:
    build: Callable[[float, float, float], list[Part]]
    size: Triple  # typical width, depth and height
    per_room: float  # expected number: the long tail
    place: Literal["floor", "wall", "hung", "table"]
    colours: tuple[Triple, ...]


def _legs(width: float, depth: float, height: float) -> list[Part]:
    corners = [(x * (width / 2 - 0.04), y * (depth / 2 - 0.04)) for x in (-1, 1) for y in (-1, 1)]
    return [Part((x, y, 0), (0.05, 0.05, height), 0.6) for x, y in corners]


def _table(w: float, d: float, h: float) -> list[Part]:
    return [*_legs(w, d, h - 0.05), Part((0, 0, h - 0.05), (w, d, 0.05))]


def _chair(w: float, d: float, h: float) -> list[Part]:
    return [*_table(w, d, h / 2), Part((0, 0.025 - d / 2, h / 2), (w, 0.05, h / 2), 0.85)]


def _cabinet(w: float, d: float, h: float) -> list[Part]:
    doors = [Part((x * w / 4, d / 2, 0.06), (w / 2 - 0.04, 0.02, h - 0.12), 1.15) for x in (-1, 1)]
    return [Part((0, 0, 0), (w, d, h)), *doors]


def _sofa(w: float, d: float, h: float) -> list[Part]:
    arms = [Part((x * (w / 2 - 0.08), 0, h / 2), (0.16, d, h / 4), 0.85) for x in (-1, 1)]
    return [Part((0, 0, 0), (w, d, h / 2)), Part((0, 0.1 - d / 2, h / 2), (w - 0.32, 0.2, h / 2), 0.9), *arms]


def _shelf(w: float, d: float, h: float) -> list[Part]:
    sides = [Part((x * w / 2, 0, 0), (0.03, d, h), 0.8) for x in (-1, 1)]
    return [*sides, *(Part((0, 0, z), (w, d, 0.03)) for z in np.linspace(0.1, h - 0.03, 4))]


def _bed(w: float, d: float, h: float) -> list[Part]:
    pillow = Part((0, 0.3 - d / 2, h), (0.6 * w, 0.3, 0.1), 1.5)
    return [Part((0, 0, 0), (w, d, h)), Part((0, 0.03 - d / 2, h), (w, 0.06, 0.4), 0.5), pillow]


def _panel(w: float, d: float, h: float) -> list[Part]:
    return [Part((0, 0, 0), (w, d, h), 0.6), Part((0, d / 2, 0.06), (w - 0.12, 0.01, h - 0.12))]


def _monitor(w: float, d: float, h: float) -> list[Part]:
    return [Part((0, 0, 0), (0.15, d, 0.1), 2.0), Part((0, 0, 0.1), (w, 0.04, h - 0.1))]


def _bin(w: float, d: float, h: float) -> list[Part]:
    return [Part((0, 0, 0), (w, d, h), round=True)]


def _lamp(w: float, d: float, h: float) -> list[Part]:
    return [Part((0, 0, 0), (0.05, 0.05, h - 0.3), 0.3, True), Part((0, 0, h - 0.3), (w, d, 0.3), round=True)]


def _plant(w: float, d: float, h: float) -> list[Part]:
    tiers = [Part((0, 0, h * (1 + i) / 4), (w * (1 - i / 3), d * (1 - i / 3), h / 4), round=True) for i in range(3)]
    return [Part((0, 0, 0), (w / 2, d / 2, h / 4), 0.4, True), *tiers]


WOOD = ((150, 105, 60), (190, 150, 100), (100, 70, 45))
FABRIC = ((60, 80, 140), (150, 50, 50), (90, 95, 100), (70, 120, 110))
PAINT = ((215, 215, 205), (170, 180, 190))

# Placed in this order, largest first.
FURNITURE = {
    "door": Kind(_panel, (0.85, 0.06, 1.9), 1.0, "wall", WOOD + PAINT),
    "bed": Kind(_bed, (1.1, 1.9, 0.45), 0.3, "wall", FABRIC + PAINT),
    "sofa": Kind(_sofa, (1.6, 0.8, 0.8), 0.6, "wall", FABRIC),
    "table": Kind(_table, (1.2, 0.75, 0.74), 1.3, "floor", WOOD),
    "cabinet": Kind(_cabinet, (0.9, 0.45, 1.1), 1.3, "wall", WOOD + PAINT),
    "shelf": Kind(_shelf, (0.8, 0.3, 1.6), 0.7, "wall", WOOD),
    "chair": Kind(_chair, (0.45, 0.45, 0.9), 3.0, "floor", WOOD + FABRIC),
    "picture": Kind(_panel, (0.6, 0.04, 0.45), 1.0, "hung", ((220, 150, 40), (60, 140, 200), (180, 70, 150))),
    "bin": Kind(_bin, (0.3, 0.3, 0.4), 0.6, "floor", ((60, 60, 65), (40, 90, 170))),
    "monitor": Kind(_monitor, (0.5, 0.15, 0.42), 0.5, "table", ((25, 25, 30),)),
    "lamp": Kind(_lamp, (0.35, 0.35, 1.5), 0.4, "floor", ((240, 225, 170),)),
    "plant": Kind(_plant, (0.45, 0.45, 0.9), 0.3, "floor", ((50, 130, 55),)),
}
CLASSES = ["wall", "floor", *FURNITURE]
