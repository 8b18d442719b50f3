"""Plain generated rooms: a labelled mesh, and a walk through it with a camera."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline.datasets.synthetic.furniture import CLASSES, FURNITURE, PAINT, WOOD
from pipeline.datasets.synthetic.meshing import Room, mesh_of
from pipeline.datasets.synthetic.placing import add_anywhere, how_many, pick_colour
from pipeline.geometry.poses import look_at
from pipeline.geometry.rendering import Renderer
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.records import Array
from pipeline.records.labels import Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Camera, Frame, View

CAMERA = Camera(200.0, 200.0, 159.5, 119.5, 320, 240)
FRAMES = 48
WALL_GAP = 0.15  # metres between two rooms
SIDES = 3.4, 4.6  # metres


@dataclass(frozen=True)
class Recording:
    scan: Scan
    truth: Truth
    frames: list[Frame]


def generate_room(seed: int, spacing: float = 0.04) -> tuple[Scan, Truth]:
    """`spacing` is the distance between vertices, and does not change the layout."""
    rng = np.random.default_rng(seed)
    room = Room(rng.uniform(*SIDES, 2), pick_colour(PAINT, rng), pick_colour(WOOD + PAINT, rng) * 0.8, [])
    for name, kind in FURNITURE.items():
        for _ in range(how_many(kind, rng)):
            add_anywhere(name, kind, room.size, room.pieces, rng)
    return mesh_of(room, CLASSES, spacing, rng)


def generate_floor(seed: int, rows: int, columns: int, spacing: float = 0.04) -> tuple[Scan, Truth]:
    """Closed rooms side by side, whose objects are numbered through."""
    rooms = [generate_room(seed + index, spacing) for index in range(rows * columns)]
    sizes = np.array([scan.xyz.max(0) + WALL_GAP for scan, _ in rooms]).reshape(rows, columns, 3)
    corners = np.zeros_like(sizes)
    corners[:, 1:, 0] = sizes[:, :-1, 0].cumsum(1)
    corners[1:, :, 1] = sizes[:-1, :, 1].max(1).cumsum()[:, None]
    scans, truths = zip(*rooms, strict=True)
    first_vertices = np.cumsum([0, *(len(scan.xyz) for scan in scans[:-1])]).tolist()
    first_objects = np.cumsum([0, *(truth.instance.max() for truth in truths[:-1])]).tolist()

    xyz = np.concatenate([scan.xyz + corner for scan, corner in zip(scans, corners.reshape(-1, 3), strict=True)])
    rgb = np.concatenate([scan.rgb for scan in scans])
    faces = np.concatenate([scan.faces + first for scan, first in zip(scans, first_vertices, strict=True)])
    label = np.concatenate([truth.label for truth in truths])
    instance = [each.instance + first * (each.instance > 0) for each, first in zip(truths, first_objects, strict=True)]
    return Scan(xyz, rgb, faces), Truth(label, np.concatenate(instance).astype(np.int32))


def walk_through(scan: Scan, count: int = FRAMES) -> list[Frame]:
    """One lap at head height, looking across the room."""
    renderer = Renderer(scan)
    size = scan.xyz.max(0).astype(np.float64)

    def shoot(name: str, pose: Array) -> View:
        rgb, depth = renderer.render(pose, CAMERA)
        return View(name, pose, CAMERA, CAMERA, to_jpeg(rgb), to_millimetres(depth))

    frames = []
    for index, angle in enumerate(np.linspace(0, 2 * np.pi, count, endpoint=False)):
        eye = size * (0.5 + 0.3 * np.cos(angle), 0.5 + 0.3 * np.sin(angle), 0.82)
        pose = look_at(eye, size * (0.5, 0.5, 0.5 + 0.15 * np.sin(5 * angle)))
        frames.append(Frame(str(index), pose, partial(shoot, str(index), pose)))
    return frames
