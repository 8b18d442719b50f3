"""Rigid camera poses, always camera-to-world with OpenCV axes."""

import numpy as np

from pipeline.records import Array
from pipeline.records.views import Camera


def is_rigid(pose: Array) -> bool:
    """False for the infinite or zero matrices that stand for lost tracking."""
    if not np.isfinite(pose).all():
        return False
    rotation = pose[:3, :3]
    return bool(np.abs(rotation @ rotation.T - np.eye(3)).max() < 0.02 and np.linalg.det(rotation) > 0)


def look_at(eye: Array, target: Array) -> Array:
    """An upright camera at `eye`."""
    forward = target - eye
    if np.hypot(*forward[:2]) < 1e-6:
        forward = forward + np.array([1e-3, 0, 0])
    right = np.cross(forward, (0, 0, 1))
    axes = np.stack([right, np.cross(forward, right), forward], 1)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes / np.linalg.norm(axes, axis=0), eye
    return pose


def world_to_camera(pose: Array) -> Array:
    """(3, 4) float32."""
    return np.linalg.inv(pose)[:3].astype(np.float32)


def to_opencv(pose: Array, convention: str) -> Array:
    """A float64 copy of a pose that follows one of `settings.schema.Convention`."""
    pose = np.linalg.inv(pose.astype(np.float64)) if convention.endswith("inverted") else pose.astype(np.float64)
    return pose * (1, -1, -1, 1) if convention.startswith("opengl") else pose


def rays_of(camera: Camera) -> Array:
    """(height, width, 3): each pixel of a pinhole camera at depth 1."""
    rows, columns = np.indices((camera.height, camera.width))
    return np.stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(rows.shape)], 2)


def unproject(depth: Array, camera: Camera, pose: Array) -> Array:
    """(height, width, 3) in the world."""
    return np.einsum("ij,rcj->rci", pose[:3, :3], rays_of(camera) * depth[..., None]) + pose[:3, 3]
