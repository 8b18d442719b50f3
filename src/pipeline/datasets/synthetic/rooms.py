"""Generated furnished rooms: a labelled mesh, and a walk through it with a camera."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline.datasets.synthetic.furniture import CLASSES, FURNITURE, PAINT, WOOD, Kind, Part
from pipeline.geometry.poses import look_at
from pipeline.geometry.rendering import Renderer
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.records import Array, Camera, Frame, Scan, Truth, View

CAMERA = Camera(200.0, 200.0, 159.5, 119.5, 320, 240)
FRAMES = 48
WALL_HEIGHT = 2.1
WALL_GAP = 0.15
LIGHT = np.array([0.3, 0.5, 0.81])
SENSOR_NOISE = 0.002  # metres


@dataclass(frozen=True)
class Piece:
    name: str
    parts: list[Part]
    position: Array
    turn: float
    colour: Array
    bounds: Array  # (2, 3)


def generate_room(seed: int, spacing: float = 0.04) -> tuple[Scan, Truth]:
    """`spacing` is the distance between vertices, and does not change the layout."""
    rng = np.random.default_rng(seed)
    size = rng.uniform(3.4, 4.6, 2)
    wall, floor = _colour(PAINT, rng), _colour(WOOD + PAINT, rng) * 0.8
    shell = list(_box_sides(Part((size[0] / 2, size[1] / 2, 0), (size[0], size[1], WALL_HEIGHT)), spacing))
    sheets = [(sheet[::-1], wall, "wall", 0) for sheet in shell[:4]] + [(shell[4] * (1, 1, 0), floor, "floor", 0)]
    for number, piece in enumerate(_furnish(size, rng), 1):
        for part in piece.parts:
            for sheet in (_cylinder if part.round else _box_sides)(part, spacing):
                placed = sheet @ _turn(piece.turn).T + piece.position
                sheets.append((placed, piece.colour * part.shade, piece.name, number))

    sizes = [sheet.shape[0] * sheet.shape[1] for sheet, *_ in sheets]
    xyz = np.concatenate([sheet.reshape(-1, 3) for sheet, *_ in sheets])
    rgb = np.concatenate([_lit(sheet, colour) for sheet, colour, *_ in sheets]) + rng.normal(0, 4, xyz.shape)
    starts = np.cumsum([0, *sizes[:-1]])
    faces = np.concatenate([_triangles(*s.shape[:2]) + start for (s, *_), start in zip(sheets, starts, strict=True)])
    xyz += rng.normal(0, SENSOR_NOISE, xyz.shape)
    label = np.repeat([CLASSES.index(name) for *_, name, _ in sheets], sizes).astype(np.int32)
    instance = np.repeat([number for *_, number in sheets], sizes).astype(np.int32)
    return Scan(xyz.astype(np.float32), rgb.clip(0, 255).astype(np.uint8), faces.astype(np.int32)), Truth(
        label, instance
    )


def generate_floor(seed: int, rows: int, columns: int, spacing: float = 0.04) -> tuple[Scan, Truth]:
    """Closed rooms side by side, whose objects are numbered through."""
    rooms = [generate_room(seed + index, spacing) for index in range(rows * columns)]
    sizes = np.array([scan.xyz.max(0) + WALL_GAP for scan, _ in rooms]).reshape(rows, columns, 3)
    corners = np.zeros_like(sizes)
    corners[:, 1:, 0], corners[1:, :, 1] = sizes[:, :-1, 0].cumsum(1), sizes[:-1, :, 1].max(1).cumsum()[:, None]
    xyz, faces, instance, vertices, objects = [], [], [], 0, 0
    for (scan, truth), corner in zip(rooms, corners.reshape(-1, 3), strict=True):
        xyz.append(scan.xyz + corner)
        faces.append(scan.faces + vertices)
        instance.append(truth.instance + objects * (truth.instance > 0))
        vertices, objects = vertices + len(scan.xyz), objects + int(truth.instance.max())
    rgb, label = np.concatenate([scan.rgb for scan, _ in rooms]), np.concatenate([truth.label for _, truth in rooms])
    return Scan(np.concatenate(xyz), rgb, np.concatenate(faces)), Truth(
        label, np.concatenate(instance).astype(np.int32)
    )


def walk_through(scan: Scan, count: int = FRAMES) -> list[Frame]:
    """One lap at head height, looking across the room."""
    renderer, size = Renderer(scan), scan.xyz.max(0).astype(np.float64)

    def shoot(name: str, pose: Array) -> View:
        rgb, depth = renderer.render(pose, CAMERA)
        return View(name, pose, CAMERA, CAMERA, to_jpeg(rgb), to_millimetres(depth))

    frames = []
    for index, angle in enumerate(np.linspace(0, 2 * np.pi, count, endpoint=False)):
        eye = size * (0.5 + 0.3 * np.cos(angle), 0.5 + 0.3 * np.sin(angle), 0.82)
        pose = look_at(eye, size * (0.5, 0.5, 0.5 + 0.15 * np.sin(5 * angle)))
        frames.append(Frame(str(index), pose, partial(shoot, str(index), pose)))
    return frames


def _furnish(room: Array, rng: np.random.Generator) -> list[Piece]:
    pieces: list[Piece] = []
    for name, kind in FURNITURE.items():
        for _ in range(int(kind.per_room + rng.random())):
            attempts = (_propose(name, kind, room, pieces, rng) for _ in range(30))
            fitting = (piece for piece in attempts if piece and not any(_overlap(piece, other) for other in pieces))
            if piece := next(fitting, None):
                pieces.append(piece)
    return pieces


def _propose(name: str, kind: Kind, room: Array, pieces: list[Piece], rng: np.random.Generator) -> Piece | None:
    size = kind.size * rng.uniform(0.88, 1.1, 3)
    turn = rng.uniform(0, 2 * np.pi) if kind.place == "floor" else rng.integers(4) * np.pi / 2
    reach = np.abs(_turn(turn)) @ size / 2
    position = np.append(rng.uniform(reach[:2] + 0.02, room - reach[:2] - 0.02), 0)
    if kind.place in ("wall", "hung"):
        facing = _turn(turn)[:2, 1].round()
        axis = int(np.abs(facing).argmax())
        position[axis] = reach[axis] + 0.02 if facing[axis] > 0 else room[axis] - reach[axis] - 0.02
        position[2] = rng.uniform(1.1, 1.5) * (kind.place == "hung")
    elif kind.place == "table":
        tables = [piece for piece in pieces if piece.name == "table"]
        if not tables:
            return None
        table = tables[rng.integers(len(tables))]
        position, turn = table.position + np.array([0, 0, table.bounds[1, 2] + 0.001]), table.turn
    bounds = position + np.array([(-reach[0], -reach[1], 0), (reach[0], reach[1], size[2])])
    return Piece(name, kind.build(*size), position, turn, _colour(kind.colours, rng), bounds)


def _overlap(a: Piece, b: Piece) -> bool:
    return bool((a.bounds[0] < b.bounds[1]).all() and (b.bounds[0] < a.bounds[1]).all())


def _colour(palette: tuple[tuple[float, float, float], ...], rng: np.random.Generator) -> Array:
    return rng.choice(palette) + rng.normal(0, 10, 3)


def _turn(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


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
    return colour * (0.8 + 0.25 * facing[:, None])


def _triangles(rows: int, columns: int) -> Array:
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (first + np.array([0, columns, columns + 1, 0, columns + 1, 1])).reshape(-1, 3)
