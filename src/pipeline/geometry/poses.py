"""Rigid camera poses, always camera-to-world with OpenCV axes."""

import numpy as np

from pipeline.records import Array
from pipeline.records.views import Camera

MAX_SKEW = 0.02  # of a rotation's rows from unit length and right angles; tracked poses drift a little


def is_rigid(pose: Array) -> bool:
    """False for the infinite or zero matrices that stand for lost tracking."""
    if not np.isfinite(pose).all():
        return False
    rotation = pose[:3, :3]
    return bool(np.abs(rotation @ rotation.T - np.eye(3)).max() < MAX_SKEW and np.linalg.det(rotation) > 0)


def look_at(eye: Array, target: Array) -> Array:
    """An upright camera at `eye`."""
    forward = target - eye
    if np.hypot(*forward[:2]) < 1e-6:  # straight up or down, where no way is right
        forward = forward + np.array([1e-3, 0, 0])
    right = np.cross(forward, (0, 0, 1))
    axes = np.stack([right, np.cross(forward, right), forward], 1)
    pose = np.eye(4)
    pose[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    pose[:3, 3] = eye
    return pose


def world_to_camera(pose: Array) -> Array:
    """(3, 4) float32."""
    return np.linalg.inv(pose)[:3].astype(np.float32)


def to_opencv(pose: Array, convention: str) -> Array:
    """A float64 copy of a pose that follows one of `settings.datasets.Convention`."""
    pose = np.linalg.inv(pose.astype(np.float64)) if convention.endswith("inverted") else pose.astype(np.float64)
    return pose * (1, -1, -1, 1) if convention.startswith("opengl") else pose


def rays_of(camera: Camera) -> Array:
    """(height, width, 3): each pixel of a pinhole camera at depth 1."""
    rows, columns = np.indices((camera.height, camera.width))
    return np.stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(rows.shape)], 2)


def unproject(depth: Array, camera: Camera, pose: Array) -> Array:
    """(height, width, 3) in the world."""
    return np.einsum("ij,rcj->rci", pose[:3, :3], rays_of(camera) * depth[..., None]) + pose[:3, 3]


def project(points: Array, camera: Camera, pose: Array) -> tuple[Array, Array, Array, Array]:
    """The indices of the points that fall inside a pinhole camera's image, and their depths, rows and columns."""
    transform = world_to_camera(pose)
    x, y, z = transform[:, :3] @ points.T + transform[:, 3:]
    with np.errstate(divide="ignore", invalid="ignore"):
        column = np.rint(x / z * camera.fx + camera.cx)
        row = np.rint(y / z * camera.fy + camera.cy)
    inside = np.flatnonzero((z > 0) & (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height))
    return inside, z[inside], row[inside].astype(int), column[inside].astype(int)
