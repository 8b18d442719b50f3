"""From a user's paths to an upright scan and frames that line up with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.captures.layouts import capture_in, require_capture
from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.readers import MESHES_AND_CLOUDS, read_scan_file
from pipeline.datasets.scans.tidying import metres_in, tidied
from pipeline.errors import InputError, some
from pipeline.geometry.fusion import fuse
from pipeline.geometry.poses import is_rigid, to_opencv
from pipeline.lifting.comparison import Shot
from pipeline.lifting.views import placed_frames
from pipeline.progress import progress
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import Camera, Frame, View
from pipeline.settings.datasets import FrameSettings, ScanSettings
from pipeline.settings.validation import validated

FUSED_FRAMES = 300
FUSED_WIDTH = 640


@dataclass(frozen=True)
class Conventions:
    scan: ScanSettings
    frames: FrameSettings

    @staticmethod
    def of(units: str | float, up: str, poses: str, depth_scale: float, min_agreement: float) -> "Conventions":
        scan: dict[str, Any] = {
            "units": units.lower() if isinstance(units, str) else units,
            "up": up.lower().lstrip("+"),
        }
        frames = {"poses": poses.lower(), "depth_scale": depth_scale, "min_agreement": min_agreement}
        return Conventions(validated(ScanSettings, scan, ""), validated(FrameSettings, frames, ""))


@dataclass(frozen=True)
class Inputs:
    file: ScanFile
    scan: Scan
    frames: list[Frame] | None  # as recorded


def read_inputs(scan: Path | None, frames: Path | None, conventions: Conventions, overlay: Path) -> Inputs:
    scan, frames = scan_and_frames(scan, frames)
    recorded, settings = None if frames is None else require_capture(frames).frames(), conventions.scan
    if scan is not None:
        file = read_scan_file(scan)
    elif frames is not None and recorded is not None:
        settings = replace(settings, units=1.0 if settings.units == "auto" else settings.units)
        file = _fused(frames, recorded, metres_in(settings.units), conventions.frames, overlay)
    else:
        raise InputError("Name a scan, or RGB-D frames with --frames, or both.")
    return Inputs(file, tidied(file, settings, recorded or (), conventions.frames), recorded)


def scan_and_frames(path: Path | None, frames: Path | None) -> tuple[Path | None, Path | None]:
    """In place of a scan, users may name a recording, or a folder that holds a scan, frames or both."""
    if path is None or not path.is_dir():
        return (None, path) if path and frames is None and path.suffix.lower() == ".sens" else (path, frames)
    scans = sorted(each for each in path.iterdir() if each.suffix.lower() in MESHES_AND_CLOUDS)
    if len(scans) > 1:
        raise InputError(f"{path} holds several scans: {some(scans, 3)}. Name one.")
    has_frames = not scans or capture_in(path)
    return next(iter(scans), None), frames or (path if has_frames else None)


def _poses(frames: Sequence[Frame], settings: FrameSettings) -> Array:
    return np.array([to_opencv(frame.pose, settings.poses) for frame in frames if is_rigid(frame.pose)])


def _fused(path: Path, frames: list[Frame], metres: float, settings: FrameSettings, overlay: Path) -> ScanFile:
    """A mesh in the poses' own frame and unit."""
    posed = [frame for frame in frames if is_rigid(frame.pose)]
    if not posed:
        raise InputError(f"No frame in {path} has a pose, a depth image and a photo. Export them again.")
    if not isinstance(posed[0].load(), View):
        raise InputError(f"The photos in {path} have no depth to fuse. Name the mesh or cloud that was made from them.")
    origin = np.median(_poses(posed, settings)[:, :3, 3], 0).round()
    nothing = Scan(np.zeros((0, 3), np.float32), np.zeros((0, 3), np.uint8), origin=origin, axes=np.eye(3) / metres)
    placed = placed_frames(nothing, posed, settings, overlay)

    def decoded() -> Iterator[tuple[Array, Camera, Array, Array]]:
        for frame in progress(placed[:: -(-len(placed) // FUSED_FRAMES)], "Fusing"):
            view = frame.load()
            assert isinstance(view, View)
            shot = Shot(frame.name, view, min(FUSED_WIDTH, view.depth_camera.width))
            assert shot.depth is not None
            yield frame.pose, shot.camera, shot.depth / np.float32(1000), shot.colour

    mesh = fuse(decoded())
    return ScanFile(path, mesh.xyz / metres + origin, mesh.rgb, mesh.faces)
