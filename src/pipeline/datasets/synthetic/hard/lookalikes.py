"""Classes that share a shape and a palette, and differ in a detail or in size. Many are rare."""

from dataclasses import replace

from pipeline.datasets.synthetic.furniture import FABRIC, PAINT, WOOD, Kind, Part
from pipeline.datasets.synthetic.furniture import FURNITURE as PLAIN

DARK = ((35, 35, 40), (70, 70, 75))
ANY = WOOD + FABRIC + PAINT + DARK
FRONTS = WOOD + PAINT
SHEETS = (*PAINT, *DARK, (60, 140, 200), (150, 190, 220))


def _like(name: str, per_room: float, **changes: object) -> Kind:
    return replace(PLAIN[name], per_room=per_room, **changes)  # type: ignore[arg-type]


def _desk(w: float, d: float, h: float) -> list[Part]:
    return [*PLAIN["table"].build(w, d, h), Part((w / 2 - 0.2, 0, 0.25), (0.36, d - 0.1, h - 0.3), 0.9)]


def _fridge(w: float, d: float, h: float) -> list[Part]:
    doors = [Part((0, d / 2, h * low), (w - 0.04, 0.03, h * tall), 1.15) for low, tall in ((0.03, 0.33), (0.4, 0.58))]
    return [Part((0, 0, 0), (w, d, h)), *doors]


def _office_chair(w: float, d: float, h: float) -> list[Part]:
    foot = [Part((0, 0, 0), (w, d, 0.05), 0.4, True), Part((0, 0, 0.05), (0.07, 0.07, h / 2 - 0.1), 0.4, True)]
    return [*foot, *PLAIN["chair"].build(w, d, h)[-2:]]


def _window(w: float, d: float, h: float) -> list[Part]:
    return [*PLAIN["picture"].build(w, d, h), Part((0, d / 2, 0), (0.06, 0.03, h), 0.6)]


def _board(w: float, d: float, h: float) -> list[Part]:
    return [*PLAIN["picture"].build(w, d, h), Part((0, d / 2 + 0.03, 0), (w, 0.07, 0.03), 0.6)]


def _radiator(w: float, d: float, h: float) -> list[Part]:
    return [Part((w * (fin / 6 - 0.5) * 0.9, 0, 0.1), (w / 10, d, h - 0.1)) for fin in range(7)]


def _box(w: float, d: float, h: float) -> list[Part]:
    return [Part((0, 0, 0), (w, d, h))]


BLOCK = Kind(_box, (1, 1, 1), 0, "floor", PAINT)  # a piece of the building

# Placed in this order.
FURNITURE = {
    "door": _like("door", 1.0),
    "bed": _like("bed", 0.25),
    "wardrobe": _like("cabinet", 0.4, size=(0.85, 0.55, 1.75)),
    "fridge": Kind(_fridge, (0.7, 0.6, 1.7), 0.2, "wall", FRONTS),
    "sofa": _like("sofa", 0.5),
    "armchair": _like("sofa", 0.3, size=(0.9, 0.8, 0.8)),
    "table": _like("table", 1.2, colours=FRONTS),
    "desk": Kind(_desk, (1.2, 0.7, 0.74), 0.5, "wall", FRONTS),
    "cabinet": _like("cabinet", 1.0, size=(0.7, 0.45, 0.95)),
    "shelf": _like("shelf", 0.5, colours=FRONTS),
    "radiator": Kind(_radiator, (0.8, 0.12, 0.65), 0.3, "wall", PAINT),
    "chair": _like("chair", 1.0, colours=ANY),
    "office chair": Kind(_office_chair, (0.48, 0.48, 0.95), 0.4, "floor", ANY),
    "stool": _like("table", 0.3, size=(0.4, 0.4, 0.5), colours=ANY),
    "picture": _like("picture", 1.2, size=(0.75, 0.04, 0.55), colours=SHEETS),
    "window": Kind(_window, (0.8, 0.04, 0.55), 0.5, "hung", SHEETS),
    "board": Kind(_board, (0.85, 0.04, 0.55), 0.25, "hung", SHEETS),
    "box": Kind(_box, (0.38, 0.32, 0.34), 0.7, "floor", ANY),
    "bin": _like("bin", 0.5, colours=ANY),
    "monitor": _like("monitor", 0.5, colours=DARK + PAINT),
    "lamp": _like("lamp", 0.25, colours=ANY),
    "plant": _like("plant", 0.2),
}
CLASSES = ["wall", "floor", *FURNITURE]
