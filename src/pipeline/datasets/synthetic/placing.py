"""Standing furniture in a rectangular room."""

from dataclasses import dataclass

import numpy as np

from pipeline.datasets.synthetic.furniture import Kind, Part, Triple
from pipeline.geometry.boxes import about_z
from pipeline.records import Array

ATTEMPTS = 30
SIZES = 0.88, 1.1  # times a kind's typical size
COLOUR_SPREAD = 10  # of 255
WALL_GAP = 0.02  # metres
HUNG_HEIGHTS = 1.1, 1.5  # metres


@dataclass(frozen=True)
class Piece:
    name: str
    parts: list[Part]
    size: Array  # width, depth and height, before it is turned
    position: Array
    turn: float
    colour: Array
    bounds: Array  # (2, 3)


def how_many(kind: Kind, rng: np.random.Generator) -> int:
    return int(kind.per_room + rng.random())


def add_anywhere(name: str, kind: Kind, room: Array, pieces: list[Piece], rng: np.random.Generator) -> Piece | None:
    """`room` is the floor's width and depth."""
    for _ in range(ATTEMPTS):
        if (piece := _propose(name, kind, room, pieces, rng)) and is_clear(piece, pieces):
            pieces.append(piece)
            return piece
    return None


def is_clear(piece: Piece, others: list[Piece]) -> bool:
    low, high = piece.bounds
    return not any((low < other.bounds[1]).all() and (other.bounds[0] < high).all() for other in others)


def piece_at(name: str, kind: Kind, size: Array, position: Array, turn: float, colour: Array) -> Piece:
    reach = np.abs(about_z(turn)) @ size / 2
    bounds = position + np.array([(-reach[0], -reach[1], 0), (reach[0], reach[1], size[2])])
    return Piece(name, kind.build(*size), size, position, turn, colour, bounds)


def pick_colour(palette: tuple[Triple, ...], rng: np.random.Generator) -> Array:
    return rng.choice(palette) + rng.normal(0, COLOUR_SPREAD, 3)


def _propose(name: str, kind: Kind, room: Array, pieces: list[Piece], rng: np.random.Generator) -> Piece | None:
    size = kind.size * rng.uniform(*SIZES, 3)
    turn = rng.uniform(0, 2 * np.pi) if kind.place == "floor" else rng.integers(4) * np.pi / 2
    reach = np.abs(about_z(turn)) @ size / 2
    position = np.append(rng.uniform(reach[:2] + WALL_GAP, room - reach[:2] - WALL_GAP), 0)
    if kind.place in ("wall", "hung"):
        facing = about_z(turn)[:2, 1].round()
        axis = int(np.abs(facing).argmax())
        position[axis] = reach[axis] + WALL_GAP if facing[axis] > 0 else room[axis] - reach[axis] - WALL_GAP
        position[2] = rng.uniform(*HUNG_HEIGHTS) * (kind.place == "hung")
    elif kind.place == "table":
        tables = [piece for piece in pieces if piece.name in ("table", "desk")]
        if not tables:
            return None
        table = tables[rng.integers(len(tables))]
        position = table.position + np.array([0, 0, table.bounds[1, 2] + 0.001])
        turn = table.turn
    return piece_at(name, kind, size, position, turn, pick_colour(kind.colours, rng))
