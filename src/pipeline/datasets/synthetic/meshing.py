"""A room and its furniture as a lit and labelled mesh."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.datasets.synthetic.furniture import Part
from pipeline.datasets.synthetic.placing import Piece
from pipeline.geometry.boxes import about_z
from pipeline.records import Array
from pipeline.records.labels import Truth
from pipeline.records.scans import Scan

WALL_HEIGHT = 2.1  # metres
LIGHT = np.array([0.3, 0.5, 0.81])
AMBIENT = 0.8  # shares of a colour, as is the next
DIFFUSE = 0.25
GRAIN = 4  # of 255
ROUGHNESS = 0.002  # metres


@dataclass(frozen=True)
class Room:
    size: Array  # width and depth
    wall: Array  # colour
    floor: Array
    pieces: list[Piece]


@dataclass(frozen=True)
class _Sheet:
    grid: Array  # (rows, columns, 3) vertices
    colour: Array
    name: str  # of its class
    instance: int = 0


def mesh_of(room: Room, classes: list[str], spacing: float, rng: np.random.Generator) -> tuple[Scan, Truth]:
    """`spacing` is the distance between vertices."""
    sheets = list(_sheets(room, spacing))
    sizes = [sheet.grid[..., 0].size for sheet in sheets]
    starts = np.cumsum([0, *sizes[:-1]])
    faces = [_triangles(*sheet.grid.shape[:2]) + start for sheet, start in zip(sheets, starts, strict=True)]

    xyz = np.concatenate([sheet.grid.reshape(-1, 3) for sheet in sheets])
    rgb = np.concatenate([_lit(sheet.grid, sheet.colour) for sheet in sheets]) + rng.normal(0, GRAIN, xyz.shape)
    xyz += rng.normal(0, ROUGHNESS, xyz.shape)
    scan = Scan(xyz.astype(np.float32), rgb.clip(0, 255).astype(np.uint8), np.concatenate(faces).astype(np.int32))

    label = np.repeat([classes.index(sheet.name) for sheet in sheets], sizes).astype(np.int32)
    instance = np.repeat([sheet.instance for sheet in sheets], sizes).astype(np.int32)
    return scan, Truth(label, instance)


def _sheets(room: Room, spacing: float) -> Iterator[_Sheet]:
    width, depth = room.size
    *walls, top = _box_sides(Part((width / 2, depth / 2, 0), (width, depth, WALL_HEIGHT)), spacing)
    for wall in walls:
        yield _Sheet(wall[::-1], room.wall, "wall")  # reversed, to face inwards
    yield _Sheet(top * (1, 1, 0), room.floor, "floor")
    for number, piece in enumerate(room.pieces, 1):
        for part in piece.parts:
            for grid in (_cylinder if part.round else _box_sides)(part, spacing):
                placed = grid @ about_z(piece.turn).T + piece.position
                yield _Sheet(placed, piece.colour * part.shade, piece.name, number * (piece.name != "wall"))


def _steps(length: float, spacing: float) -> Array:
    return np.linspace(0, 1, max(2, round(length / spacing) + 1))


def _box_sides(part: Part, spacing: float) -> Iterator[Array]:
    """Sheets (rows, columns, 3) of vertices, facing outwards: four sides, then the top."""
    x, y, z = np.diag(part.size)
    corner = part.base - (x + y) / 2
    for start, across, up in (0, x, z), (x, y, z), (x + y, -x, z), (y, -y, z), (z, x, y):
        u, v = (_steps(float(np.abs(edge).sum()), spacing) for edge in (across, up))
        yield corner + start + u[:, None, None] * across + v[:, None] * up


def _cylinder(part: Part, spacing: float) -> Iterator[Array]:
    width, depth, height = part.size
    angle = 2 * np.pi * _steps(max(np.pi * width, 5 * spacing), spacing)
    rim = np.stack([np.cos(angle) * width / 2, np.sin(angle) * depth / 2, 0 * angle], 1)[:, None]
    yield part.base + rim + _steps(height, spacing)[:, None] * (0, 0, height)
    yield part.base + rim * (1 - 0.95 * _steps(width / 2, spacing)[:, None]) + (0, 0, height)


def _lit(sheet: Array, colour: Array) -> Array:
    normal = np.cross(np.gradient(sheet, axis=0), np.gradient(sheet, axis=1)).reshape(-1, 3)
    facing = normal @ LIGHT / np.linalg.norm(normal, axis=1)
    return colour * (AMBIENT + DIFFUSE * facing[:, None])


def _triangles(rows: int, columns: int) -> Array:
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (first + np.array([0, columns, columns + 1, 0, columns + 1, 1])).reshape(-1, 3)
