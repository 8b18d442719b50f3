"""Upright boxes around objects."""

from dataclasses import dataclass

import numpy as np

from pipeline.records import Array

TURNS = np.radians(np.arange(90))
FITTED_POINTS = 4000


@dataclass(frozen=True)
class Box:
    """In the scan file's own frame and unit."""

    centre: tuple[float, float, float]
    size: tuple[float, float, float]  # along its own axes: the longer side, the shorter side, and up
    rotation: tuple[float, float, float, float]  # a quaternion w, x, y, z from its own axes to the file's


def fit_box(xyz: Array, to_file: Array, origin: Array) -> Box:
    """The box of least footprint around some points of an upright scan, whose `axes` and `origin` follow."""
    from scipy.spatial.transform import Rotation

    axes = about_z(least_footprint(xyz))
    along = xyz @ axes
    low, high = along.min(0), along.max(0)
    units = np.linalg.norm(to_file[0])
    x, y, z, w = Rotation.from_matrix(to_file @ axes / units).as_quat(canonical=True).tolist()
    centre = to_file @ axes @ (low + high) / 2 + origin
    return Box(tuple(centre.tolist()), tuple(((high - low) * units).tolist()), (w, x, y, z))


def least_footprint(xyz: Array) -> float:
    """The angle about z of the longer side of the smallest rectangle around some points, to a degree."""
    x, y = xyz[:: len(xyz) // FITTED_POINTS + 1, :2, None].transpose(1, 0, 2)
    lengths = np.ptp(x * np.cos(TURNS) + y * np.sin(TURNS), 0)
    widths = np.ptp(y * np.cos(TURNS) - x * np.sin(TURNS), 0)
    best = np.argmin(lengths * widths)
    return float(TURNS[best] + np.pi / 2 * (widths[best] > lengths[best]))


def about_z(angle: float) -> Array:
    """(3, 3): a rotation by an angle in radians."""
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def members_of(instance: Array) -> list[Array]:
    """The indices of the points of object 1, of object 2 and so on."""
    return np.split(np.argsort(instance, kind="stable"), np.bincount(instance).cumsum()[:-1])[1:]
