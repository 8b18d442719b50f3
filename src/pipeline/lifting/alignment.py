"""Placing recorded frames in a scan's frame, and saying why if they do not line up with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import get_args

import numpy as np

from pipeline.errors import InputError, option
from pipeline.geometry.poses import is_rigid, to_opencv, unproject
from pipeline.geometry.rendering import Renderer
from pipeline.geometry.sampling import evenly_spread
from pipeline.lifting.comparison import Comparison, Shot, overlay
from pipeline.lifting.images import to_millimetres
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Frame, Photo, View
from pipeline.settings.datasets import Convention, FrameSettings

WIDTH = 64  # pixels across a comparison
TESTED_FRAMES = 8
CLOUD_POINTS = 150_000
PHOTO_ALLOWANCE = 0.6  # of `min_agreement`, for a correlation: exposure varies, and a scan's colours are blurred
DEPTH_SCALES = 1000, 1, 10, 100, 256, 4000, 5000, 10_000
CONVENTIONS = {
    "opencv": "camera-to-world with OpenCV axes",
    "opengl": "camera-to-world with OpenGL axes (y up, z backward), as ARKit and Blender write them",
    "opencv-inverted": "world-to-camera with OpenCV axes",
    "opengl-inverted": "world-to-camera with OpenGL axes",
}


class MisalignedError(InputError):
    def __init__(self, message: str, overlay: bytes) -> None:
        super().__init__(message)
        self.overlay = overlay  # a JPEG file


@dataclass(frozen=True)
class Reading:
    """One way to understand the frames. The last two are never declared, so the better fit decides them."""

    poses: Convention
    depth_scale: float
    in_metres: bool = False  # though the scan is not
    other_world: bool = False


class Aligner:
    def __init__(self, scan: Scan, frames: Sequence[Frame], settings: FrameSettings) -> None:
        """A scan without points gives only the frame to work in, and the frames are compared with each other."""
        self.scan, self.frames, self.settings = scan, frames, settings
        self.declared = Reading(settings.poses, settings.depth_scale)
        posed = [frame for frame in frames if is_rigid(frame.pose)]
        self.has_photos = bool(posed) and isinstance(posed[0].load(), Photo)
        self.is_mutual = not len(scan.xyz) or (self.has_photos and not scan.has_colour)
        count = TESTED_FRAMES * (2 if self.is_mutual else 1)
        tested = [posed[index] for index in evenly_spread(len(posed), count)]
        shots = [(frame, Shot(frame.name, frame.load(), WIDTH)) for frame in tested]
        self.shots = [(frame, shot) for frame, shot in shots if shot.depth is None or shot.depth.any()]
        self.needed = settings.min_agreement * (PHOTO_ALLOWANCE if self.has_photos else 1)

    def placed(self) -> list[Frame]:
        """The frames with their poses in the scan's frame and their depth in millimetres."""
        if not self.shots or not self.needed or self.fit >= self.needed:
            return [self.place(frame) for frame in self.frames]
        remedy = self._other_reading()
        if remedy is None and self.is_mutual and np.isnan(self.fit) and self._look_at_scan():
            return [self.place(frame) for frame in self.frames]  # they do not overlap, so nothing speaks against them
        subject = "the scan" if len(self.scan.xyz) else "each other"
        measure = "their colours correlate by" if self.has_photos else "their depth agrees at"
        found = "they hardly see any of it" if np.isnan(self.fit) else f"{measure} {self.fit:.0%}"
        frames, shots = zip(*self.shots[:TESTED_FRAMES], strict=True)
        poses = [self._pose(frame, self.reading) for frame in frames]
        raise MisalignedError(
            f"The frames do not line up with {subject}: {found}, and {self.needed:.0%} is needed. "
            f"{remedy or self._likely_cause()}",
            overlay(shots, poses, self._reference(self.reading), self.reading.depth_scale),
        )

    @property
    def reading(self) -> Reading:
        return self._best[0]

    @property
    def fit(self) -> float:
        return self._best[1]

    @cached_property
    def renderer(self) -> Renderer:
        scan, step = self.scan, len(self.scan.xyz) // CLOUD_POINTS + 1
        return Renderer(scan if len(scan.faces) else Scan(scan.xyz[::step].copy(), scan.rgb[::step]))

    @cached_property
    def _best(self) -> tuple[Reading, float]:
        return self._best_of([self.declared])

    def _best_of(self, readings: Iterable[Reading]) -> tuple[Reading, float]:
        units = sorted({False, abs(self.scan.units_per_metre - 1) > 1e-6})
        worlds = sorted({False, any(frame.other_world is not None for frame, _ in self.shots)})
        variants = [replace(each, in_metres=a, other_world=b) for each in readings for a in units for b in worlds]
        return max(((each, self._fit(each)) for each in variants), key=lambda pair: np.nan_to_num(pair[1], nan=-1))

    def _fit(self, reading: Reading) -> float:
        """The median agreement, or NaN if under a quarter of the frames can be compared."""
        return _median([each.agreement for each in self._compare(reading)])

    def _compare(self, reading: Reading) -> list[Comparison]:
        reference, shots = self._reference(reading), self.shots[1::2] if self.is_mutual else self.shots
        return [
            Comparison.of(shot, self._pose(frame, reading), reference, reading.depth_scale) for frame, shot in shots
        ]

    def _reference(self, reading: Reading) -> Renderer:
        """The scan; or where it cannot judge, a cloud of what every other frame sees."""
        if not self.is_mutual:
            return self.renderer
        xyz, rgb = [np.zeros((1, 3))], [np.zeros((1, 3), np.uint8)]
        for frame, shot in self.shots[::2]:
            pose = self._pose(frame, reading)
            depth = (
                self.renderer.render(pose, shot.camera)[1] if shot.depth is None else shot.depth / reading.depth_scale
            )
            xyz.append(unproject(depth, shot.camera, pose)[depth > 0])
            rgb.append(shot.colour[depth > 0])
        return Renderer(Scan(np.concatenate(xyz).astype(np.float32), np.concatenate(rgb)))

    def _look_at_scan(self) -> bool:
        poses = ((shot, self._pose(frame, self.reading)) for frame, shot in self.shots)
        return not len(self.scan.xyz) or any(Comparison.of(*each, self.renderer).shared.any() for each in poses)

    def _other_reading(self) -> str | None:
        """What to declare, if some other convention or depth unit fits."""
        readings = [replace(self.declared, poses=name) for name in get_args(Convention)]
        best, fit = self._best_of(readings)
        if not fit >= self.needed and not self.has_photos:
            best, fit = self._best_of(replace(r, depth_scale=scale) for r in readings for scale in self._scales(r))
        if not fit >= self.needed:
            return None
        causes = []
        if best.poses != self.declared.poses:
            causes.append(f"The poses are {CONVENTIONS[best.poses]}. Set {option('frames.poses')} to {best.poses}.")
        if best.depth_scale != self.declared.depth_scale:
            causes.append(
                f"The depth unit is wrong: the images hold {best.depth_scale:g} units to a metre of the scan. "
                f"Set {option('frames.depth_scale')} to that, or check {option('scan.units')}."
            )
        return f"{' '.join(causes)} They then agree at {fit:.0%}."

    def _scales(self, reading: Reading) -> Sequence[float]:
        if self.is_mutual:
            return DEPTH_SCALES
        found = reading.depth_scale * _median([each.depth_ratio for each in self._compare(reading)])
        usual = [scale for scale in DEPTH_SCALES if abs(found / scale - 1) < (0.4 if scale == 1 else 0.04)]
        return usual or [1000 if np.isnan(found) else float(f"{found:.3g}")]

    def _likely_cause(self) -> str:
        compared = self._compare(self.reading)
        shapes_fit = _median([each.depth_correlation for each in compared]) > 0.8
        if not self.has_photos and (shapes_fit or _median([each.colour_correlation for each in compared]) > 0.6):
            return (
                "The poses fit, but no one depth unit does, as when each depth image is stretched to its full range "
                "or overflows 16 bits. Export depth in millimetres."
            )
        return (
            "No other camera convention or depth unit fits either. The scan may have been moved, turned or scaled "
            "without its poses, or depth may be stretched: export them from one frame, with depth in millimetres. "
            f"If they are right, lower {option('frames.min_agreement')}."
        )

    def _pose(self, frame: Frame, reading: Reading) -> Array:
        if not is_rigid(frame.pose):
            return frame.pose
        scan, pose = self.scan, to_opencv(frame.pose, reading.poses)
        if reading.other_world and frame.other_world is not None:
            pose = frame.other_world @ pose
        position = pose[:3, 3] * (scan.units_per_metre if reading.in_metres else 1) - scan.origin
        pose[:3, :3], pose[:3, 3] = (
            scan.axes.T @ pose[:3, :3] / scan.units_per_metre,
            np.linalg.solve(scan.axes, position),
        )
        return pose

    def place(self, frame: Frame) -> Frame:
        pose = self._pose(frame, self.reading if self.shots else self.declared)
        return Frame(frame.name, pose, partial(_load, frame, pose, self.settings.depth_scale))


def _load(frame: Frame, pose: Array, depth_scale: float) -> View | Photo:
    shot = frame.load()
    if isinstance(shot, Photo):
        return shot
    return replace(
        shot, pose=pose, depth=shot.depth if depth_scale == 1000 else to_millimetres(shot.depth, depth_scale)
    )


def _median(values: list[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return float(np.median(known)) if known and 4 * len(known) >= len(values) else np.nan
