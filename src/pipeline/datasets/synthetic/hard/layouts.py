"""Floor plans, and furniture in groups that nearly touch. No plan of the validation rooms occurs in training."""

import numpy as np

from pipeline.datasets.synthetic.furniture import PAINT, WOOD
from pipeline.datasets.synthetic.hard.lookalikes import BLOCK, FURNITURE
from pipeline.datasets.synthetic.meshing import WALL_HEIGHT, Room
from pipeline.datasets.synthetic.placing import (
    Piece,
    add_anywhere,
    how_many,
    is_clear,
    pick_colour,
    piece_at,
)
from pipeline.geometry.boxes import about_z

# The floor's typical width and depth; then each block of wall on it, as its centre and size in shares of the floor's.
PLANS = {
    "train": (
        ((4.6, 4.4), ()),
        ((5.2, 4.6), ((0.85, 0.85, 0.3, 0.3),)),  # an L
    ),
    "val": (
        ((7.0, 3.2), ()),  # a hall
        ((5.4, 4.6), ((0.11, 0.86, 0.22, 0.28), (0.89, 0.86, 0.22, 0.28))),  # a T
        ((5.6, 4.2), ((0.5, 0.2, 0.025, 0.4),)),  # a partition
        ((5.0, 4.8), ((0.35, 0.5, 0.07, 0.07), (0.7, 0.5, 0.07, 0.07))),  # pillars
    ),
}
IN_ROWS = {"cabinet": 2, "wardrobe": 1, "shelf": 1, "chair": 2, "picture": 1, "box": 2}  # most twins beside one
SEATS = {"table": "chair", "desk": "office chair"}
SEAT_CHANCE = 0.45
SEAT_OFFSETS = -0.27, 0.27  # metres along a table, from its middle
GAP = 0.02  # metres


def furnished_room(split: str, rng: np.random.Generator) -> Room:
    typical, blocks = PLANS[split][rng.integers(len(PLANS[split]))]
    room = Room(typical * rng.uniform(0.9, 1.1, 2), pick_colour(PAINT, rng), pick_colour(WOOD + PAINT, rng) * 0.8, [])
    for block in blocks:
        centre, size = np.reshape(block, (2, 2)) * room.size
        room.pieces.append(piece_at("wall", BLOCK, np.append(size, WALL_HEIGHT), np.append(centre, 0), 0, room.wall))
    for name, kind in FURNITURE.items():
        for _ in range(how_many(kind, rng)):
            if piece := add_anywhere(name, kind, room.size, room.pieces, rng):
                _add_company(piece, room, rng)
    return room


def _add_company(piece: Piece, room: Room, rng: np.random.Generator) -> None:
    """Members of a group need only keep clear of the other furniture, so their bounds may cross each other's."""
    size = piece.size
    others = room.pieces[:-1]
    company = []
    for place in range(1, 1 + rng.integers(IN_ROWS.get(piece.name, 0) + 1)):
        position = piece.position + about_z(piece.turn)[:, 0] * place * (size[0] + GAP)
        company.append(piece_at(piece.name, FURNITURE[piece.name], size, position, piece.turn, piece.colour))
    if seat := SEATS.get(piece.name):
        kind = FURNITURE[seat]
        colour = pick_colour(kind.colours, rng)
        for x, side in ((x, side) for x in SEAT_OFFSETS for side in (-1, 1) if rng.random() < SEAT_CHANCE):
            position = piece.position + about_z(piece.turn) @ (x, side * (size[1] / 2 + rng.uniform(0, 0.2)), 0)
            turn = piece.turn + np.pi * (side > 0) + rng.normal(0, 0.1)
            company.append(piece_at(seat, kind, np.array(kind.size), position, turn, colour))
    for each in company:
        is_indoors = (each.bounds[0, :2] > 0).all() and (each.bounds[1, :2] < room.size).all()
        if is_indoors and is_clear(each, others):
            room.pieces.append(each)
