"""Scanning a generated room badly: with holes, drift, noise, uneven light, and photos of only a part of it."""

from functools import partial

import numpy as np

from pipeline.datasets.synthetic.hard.layouts import furnished_room
from pipeline.datasets.synthetic.hard.lookalikes import CLASSES
from pipeline.datasets.synthetic.meshing import Room, mesh_of
from pipeline.datasets.synthetic.rooms import CAMERA, Recording
from pipeline.geometry.boxes import about_z
from pipeline.geometry.fields import smooth_field
from pipeline.geometry.poses import look_at
from pipeline.geometry.rendering import Renderer
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.lifting.visibility import seen_by
from pipeline.records import Array
from pipeline.records.labels import Truth
from pipeline.records.scans import Scan
from pipeline.records.views import Frame, View

# In metres.
SPACING = 0.04
NOISE = 0.006
DRIFT = 0.012
DEPTH_NOISE = 0.003  # at 1 m; it grows with depth
SEEN_WITHIN = 0.04
EYE_HEIGHT = 1.6
CLEARANCE = 0.2  # between the camera and any furniture

# In shares of a colour.
SHADOW = 0.15
CAST = 0.06
EXPOSURE = 0.12

PIXEL_NOISE = 4  # of 255
POSE_NOISE = 0.004  # radians
HOLES = 1.75  # standard deviations of a smooth field, past which there is no surface
STOPS = 72
RECORDED = (0.4, 1.0)  # the share of the walk whose frames are kept


def record_room(seed: int, split: str) -> Recording:
    rng = np.random.default_rng(seed)
    room = furnished_room(split, rng)
    whole, truth = mesh_of(room, CLASSES, SPACING, rng)
    light = (1 + SHADOW * smooth_field(whole.xyz, 2.0, rng)[:, None]) * rng.normal(1, CAST, 3)
    whole = Scan(whole.xyz, (whole.rgb * light).clip(0, 255).astype(np.uint8), whole.faces)
    renderer = Renderer(whole)
    poses = _walk(room, rng)

    kept = np.zeros(len(whole.xyz), bool)
    for pose in poses:
        depth = to_millimetres(renderer.render(pose, CAMERA)[1])
        kept[seen_by(whole.xyz, View("", pose, CAMERA, CAMERA, b"", depth), SEEN_WITHIN)] = True
    kept &= smooth_field(whole.xyz, 0.6, rng) < HOLES
    drift = DRIFT * np.stack([smooth_field(whole.xyz, 1.5, rng) for _ in range(3)], 1)
    xyz = (whole.xyz + drift + rng.normal(0, NOISE, drift.shape)).astype(np.float32)
    faces = (np.cumsum(kept, dtype=np.int32) - 1)[whole.faces[kept[whole.faces].all(1)]]

    recorded = poses[: round(len(poses) * rng.uniform(*RECORDED))]
    frames = [Frame(str(stop), pose, partial(_shoot, renderer, seed, stop, pose)) for stop, pose in enumerate(recorded)]
    return Recording(Scan(xyz[kept], whole.rgb[kept], faces), Truth(truth.label[kept], truth.instance[kept]), frames)


def _walk(room: Room, rng: np.random.Generator) -> list[Array]:
    """A lap at head height, less the stops inside walls and furniture, while the camera swings and nods."""
    poses = []
    for angle in rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, STOPS, endpoint=False):
        eye = np.append(room.size * (0.5 + 0.3 * np.array([np.cos(angle), np.sin(angle)])), EYE_HEIGHT)
        heading = angle + np.pi + 1.5 * np.sin(7 * angle)
        if not any(
            (piece.bounds[0] - CLEARANCE < eye).all() and (eye < piece.bounds[1] + CLEARANCE).all()
            for piece in room.pieces
        ):
            poses.append(look_at(eye, eye + about_z(heading) @ (1, 0, 0.25 * np.sin(11 * angle) - 0.45)))
    return poses


def _shoot(renderer: Renderer, seed: int, stop: int, pose: Array) -> View:
    """From a little beside the pose that is reported."""
    rng = np.random.default_rng([seed, stop])
    true = pose.copy()
    true[:3, :3] = about_z(rng.normal(0, POSE_NOISE)) @ pose[:3, :3]
    rgb, depth = renderer.render(true, CAMERA)
    rgb = (rgb * rng.normal(1, EXPOSURE) + rng.normal(0, PIXEL_NOISE, rgb.shape)).clip(0, 255).astype(np.uint8)
    depth = depth * (1 + DEPTH_NOISE * rng.standard_normal(depth.shape))
    return View(str(stop), pose, CAMERA, CAMERA, to_jpeg(rgb), to_millimetres(depth))
