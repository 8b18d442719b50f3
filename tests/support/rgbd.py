"""Labelled RGB-D frames of a synthetic room with one box, in the `rgbd` layout and in that of NYU's file."""

from dataclasses import dataclass

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from pipeline.geometry.poses import rays_of
from pipeline.records.views import Camera
from support.files import image_file, intrinsics, matrix_text, write

CLASSES = ["wall", "floor", "box"]
WALL, FLOOR, BOX = 1, 2, 3  # as label pixels
COLOURS = np.array([[0, 0, 0], [200, 200, 200], [120, 60, 20], [20, 40, 220]], np.uint8)
CAMERA = Camera(70, 70, 47.5, 35.5, 96, 72)
ROOM = np.array([[-2.5, -2.0, 0], [2.5, 2.5, 3.0]])  # metres: two corners
BOX_CORNERS = np.array([[-0.4, 1.0, 0], [0.4, 1.6, 0.6]])


@dataclass(frozen=True)
class Shot:
    depth: np.ndarray  # metres
    label: np.ndarray
    xyz: np.ndarray  # (height, width, 3) in the room

    @property
    def millimetres(self):
        return np.rint(self.depth * 1000).astype(np.uint16)


def held(pitch=25, roll=0, yaw=10, eye=(0.1, -0.8, 1.4)):
    """A pose, from degrees. With no yaw it faces +y, and a positive pitch looks down."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("ZXZ", [yaw, -90 - pitch, roll], degrees=True).as_matrix()
    pose[:3, 3] = eye
    return pose


def shoot(pose, camera=CAMERA):
    rays = rays_of(camera) @ pose[:3, :3].T + 1e-12
    eye = pose[:3, 3]
    to_room = ((ROOM - eye) / rays[..., None, :]).max(2).min(2)
    to_faces = (BOX_CORNERS - eye) / rays[..., None, :]
    to_box = to_faces.min(2).max(2)
    meets_box = (to_box > 0) & (to_box < to_faces.max(2).min(2))
    depth = np.where(meets_box, to_box, to_room)
    xyz = eye + rays * depth[..., None]
    return Shot(depth, np.select([meets_box, xyz[..., 2] < 1e-6], [BOX, FLOOR], WALL).astype(np.uint8), xyz)


def write_image(path, pixels):
    return write(path, image_file(pixels, "PNG"))


def write_rgbd(root, poses, photo_camera=CAMERA, with_poses=True, **splits):
    """`poses` is by scene. Labels are of the photo's size, and the first three columns have no depth."""
    write(root / "classes.txt", "\n".join(CLASSES))
    write(root / "intrinsics_color.txt", matrix_text(intrinsics(photo_camera)))
    write(root / "intrinsics_depth.txt", matrix_text(intrinsics(CAMERA)))
    for name, scenes in splits.items():
        write(root / f"{name}.txt", "\n".join(scenes))
    for scene, pose in poses.items():
        label = shoot(pose, photo_camera).label
        depth = shoot(pose).millimetres
        depth[:, :3] = 0
        write_image(root / "color" / f"{scene}.png", COLOURS[label])
        write_image(root / "label" / f"{scene}.png", label)
        write_image(root / "depth" / f"{scene}.png", depth)
        if with_poses:
            write(root / "pose" / f"{scene}.txt", matrix_text(pose))


def write_nyu_file(root, frames):
    """`frames` has each array of some frames, by their numbers. The rest of the 1,449 take no space."""
    root.mkdir(parents=True, exist_ok=True)
    with h5py.File(root / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        for name, kind in {"images": "u1", "depths": "f4", "labels": "u2", "instances": "u1"}.items():
            shape = (3, 640, 480) if name == "images" else (640, 480)
            stored = file.create_dataset(name, (1449, *shape), kind, chunks=(1, *shape), compression="gzip")
            for number, arrays in frames.items():
                stored[number - 1] = arrays[name].T
    return root / "nyu_depth_v2_labeled.mat"
