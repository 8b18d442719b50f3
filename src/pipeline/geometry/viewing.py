"""What the recorded cameras say about up.

A phone stores its frames sideways as often as not, so a camera's roll says only that up lies along one of its image's
axes. Its position says more: floors and tables are seen from above. The poses' convention and the depth's unit may
have been declared wrongly, so the poses are read in the way that fits the scan, or not at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.layout import LEVEL
from pipeline.geometry.poses import is_rigid, project, to_opencv
from pipeline.geometry.sampling import evenly_spread
from pipeline.geometry.surfels import Surfels
from pipeline.records import Array
from pipeline.records.views import Frame, View
from pipeline.settings.datasets import Convention

# In the points of `uprightness`.
UPRIGHT_IMAGES = 4.0
SIDEWAYS_IMAGES = 3.0
SEEN_FROM_ABOVE = 2.0

TESTED_FRAMES = 4
DEPTH_TOLERANCE = 0.03  # of the depth
LEAST_FIT = 0.3  # of the surfels in a frame; some of them are hidden
FEWEST_IN_FRAME = 50


@dataclass(frozen=True)
class Cameras:
    poses: Array  # (n, 4, 4) camera to world with OpenCV axes, in the surfels' frame
    surfels: Surfels
    are_checked: bool  # whether depth has shown that they are in the scan's frame

    def points_for(self, up: Array) -> float:
        right, down = self.poses[:, :3, :2].mean(0).T @ up
        roll = max(UPRIGHT_IMAGES * -down, SIDEWAYS_IMAGES * abs(right), 0.0)
        level = self.surfels.share * (np.abs(self.surfels.normal @ up) > LEVEL)
        below = self.surfels.xyz @ up < np.median(self.poses[:, :3, 3] @ up)
        return float(roll + SEEN_FROM_ABOVE * (level @ below) / max(level.sum(), 1e-9))


def fitting_cameras(surfels: Surfels, origin: Array, frames: Sequence[Frame], declared: Convention) -> Cameras | None:
    """`origin` is where the surfels' frame lies in the file's. None if the frames do not show this scan."""
    posed = [frame for frame in frames if is_rigid(frame.pose)]
    tested = [posed[index] for index in evenly_spread(len(posed), TESTED_FRAMES)]
    try:
        shots = [(frame, frame.load()) for frame in tested]
    except InputError:  # a damaged frame is reported where the views are chosen, and does not stop the scan
        return None
    views = [(frame, shot) for frame, shot in shots if isinstance(shot, View)]

    def pose_of(frame: Frame, convention: str) -> Array:
        pose = to_opencv(frame.pose, convention)
        pose[:3, 3] -= origin
        return pose

    def fit(convention: str) -> float:
        return float(np.mean([_depth_fit(surfels.xyz, pose_of(frame, convention), view) for frame, view in views]))

    if views:
        convention = max((declared, *get_args(Convention)), key=fit)
        is_usable = fit(convention) >= LEAST_FIT
    else:  # photos come in formats that fix their convention, but some name several world frames
        convention = declared
        is_usable = len({frame.reconstruction for frame in posed}) == 1 and posed[0].other_world is None
    if not is_usable:
        return None
    return Cameras(np.array([pose_of(frame, convention) for frame in posed]), surfels, are_checked=bool(views))


def _depth_fit(xyz: Array, pose: Array, view: View) -> float:
    """The share of the points in a frame whose depths match its own, up to one common factor."""
    _, depth, row, column = project(xyz, view.depth_camera, pose)
    measured = view.depth[row, column]
    ratios = np.sort(np.log(depth[measured > 0] / measured[measured > 0]))
    if len(ratios) < FEWEST_IN_FRAME:
        return 0.0
    alike = np.searchsorted(ratios, ratios + 2 * DEPTH_TOLERANCE) - np.arange(len(ratios))
    return float(alike.max() / len(ratios))
