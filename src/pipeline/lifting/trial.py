"""Trying ways to interpret a capture's poses and depth, on a few of its frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.geometry.poses import is_rigid, to_opencv
from pipeline.geometry.sampling import evenly_spread
from pipeline.lifting.comparison import Comparison, Reference, Shot, overlay
from pipeline.lifting.overlap import PosedImage, colour_agreement, depth_agreement
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Frame, Photo
from pipeline.settings.datasets import Convention

TESTED_FRAMES = 8  # against a scan
MUTUAL_FRAMES = 16  # against each other
MIN_JUDGED = 0.25  # of the tested frames must overlap with what they are compared with


@dataclass(frozen=True)
class Interpretation:
    """One way to understand the frames. The last two fields are never declared, so the better fit decides them."""

    poses: Convention
    depth_scale: float
    in_metres: bool = False  # the poses are, though the scan is not
    other_world: bool = False  # the scan is in the frames' `other_world`

    def pose_in(self, scan: Scan, frame: Frame) -> Array:
        if not is_rigid(frame.pose):
            return frame.pose
        pose = to_opencv(frame.pose, self.poses)
        if self.other_world and frame.other_world is not None:
            pose = frame.other_world @ pose
        position = pose[:3, 3] * (scan.units_per_metre if self.in_metres else 1)
        pose[:3, :3] = scan.axes.T @ pose[:3, :3] / scan.units_per_metre
        pose[:3, 3] = np.linalg.solve(scan.axes, position - scan.origin)
        return pose


@dataclass(frozen=True)
class Fit:
    interpretation: Interpretation
    agreement: float  # NaN where nothing could be compared

    @property
    def rank(self) -> float:
        return -np.inf if np.isnan(self.agreement) else self.agreement


class Trial:
    """Frames that share one world frame. They are compared with the scan, or with each other where it cannot judge."""

    def __init__(self, scan: Scan, reference: Reference, frames: Sequence[Frame], declared: Interpretation) -> None:
        self.scan = scan
        self.reference = reference
        self.frames = frames
        self.declared = declared
        posed = [frame for frame in frames if is_rigid(frame.pose)]
        self.has_scan = len(scan.xyz) > 0
        self.has_photos = bool(posed) and isinstance(posed[0].load(), Photo)
        self.is_mutual = not self.has_scan or (self.has_photos and not scan.has_colour)
        doubted = [frame for frame in posed if not frame.made_the_scan]
        places = evenly_spread(len(doubted), MUTUAL_FRAMES if self.is_mutual else TESTED_FRAMES)
        shots = [(doubted[place], Shot(doubted[place].name, doubted[place].load())) for place in places]
        self.shots = [(frame, shot) for frame, shot in shots if shot.depth is None or shot.depth.any()]
        self._compared: dict[Interpretation, list[Comparison]] = {}

    @cached_property
    def fit(self) -> Fit:
        """Of the frames as they are declared."""
        return self.best_of([self.declared]) if self.shots else Fit(self.declared, np.nan)

    def best_of(self, interpretations: Iterable[Interpretation]) -> Fit:
        has_other_unit = not np.isclose(self.scan.units_per_metre, 1)
        has_other_world = any(frame.other_world is not None for frame, _ in self.shots)
        variants = [
            replace(each, in_metres=in_metres, other_world=other_world)
            for each in interpretations
            for in_metres in sorted({False, has_other_unit})
            for other_world in sorted({False, has_other_world})
        ]
        return max(map(self.fit_of, variants), key=lambda fit: fit.rank)

    def fit_of(self, interpretation: Interpretation) -> Fit:
        return Fit(interpretation, self._agreement(interpretation))

    def compare(self, interpretation: Interpretation) -> list[Comparison]:
        """Each tested frame beside the scan."""
        if interpretation not in self._compared:
            self._compared[interpretation] = self.compare_moved(interpretation, np.eye(4))
        return self._compared[interpretation]

    def compare_moved(self, interpretation: Interpretation, motion: Array) -> list[Comparison]:
        """The same, after one rigid motion of all the poses."""
        return [
            self.reference.compare(shot, motion @ interpretation.pose_in(self.scan, frame), interpretation.depth_scale)
            for frame, shot in self.shots
        ]

    def measured_points(self, interpretation: Interpretation) -> Array:
        """(n, 3) in the scan's frame."""
        return np.concatenate([image.points for image in self._images(interpretation)])

    def overlay(self) -> bytes:
        """A picture of the declared fit. Without a scan, a cloud of every other frame stands in for one."""
        interpretation = self.fit.interpretation
        reference = self.reference
        if not self.has_scan:
            images = self._images(interpretation)[1::2] or self._images(interpretation)
            xyz = np.concatenate([image.points for image in images], dtype=np.float32)
            reference = Reference(Scan(xyz, np.concatenate([image.point_colours for image in images])))
        pictured = self.shots[::2] if self.is_mutual else self.shots
        poses = [interpretation.pose_in(self.scan, frame) for frame, _ in pictured]
        return overlay([shot for _, shot in pictured], poses, reference, interpretation.depth_scale)

    def _agreement(self, interpretation: Interpretation) -> float:
        if not self.is_mutual:
            return median([each.agreement for each in self.compare(interpretation)])
        images = self._images(interpretation)
        return median(colour_agreement(images)) if self.has_photos else depth_agreement(images)

    def _images(self, interpretation: Interpretation) -> list[PosedImage]:
        """A photo takes its depth from the scan."""
        images = []
        for frame, shot in self.shots:
            pose = interpretation.pose_in(self.scan, frame)
            if shot.depth is None:
                depth = self.reference.renderer.render(pose, shot.camera)[1] * shot.usable
            else:
                depth = shot.depth / interpretation.depth_scale
            images.append(PosedImage(pose, shot.camera, depth, shot.colour))
        return images


def median(values: Sequence[float]) -> float:
    """Of a value for each tested frame. NaN if too few are known."""
    known = [value for value in values if not np.isnan(value)]
    return float(np.median(known)) if known and len(known) >= MIN_JUDGED * len(values) else np.nan
