"""How well each of a scan's frames agrees with it, for `scenelift check`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.poses import is_rigid
from pipeline.geometry.sampling import evenly_spread
from pipeline.lifting.alignment import WIDTH, Aligner, MisalignedError
from pipeline.lifting.comparison import Comparison, Shot, overlay
from pipeline.records.scans import Scan
from pipeline.records.views import Frame
from pipeline.settings.datasets import FrameSettings

PICTURED = 6  # frames in the overlay


@dataclass
class Review:
    frames: int
    lost: int  # frames without a usable pose
    agreement: dict[str, float] = field(default_factory=dict)  # by frame; NaN where it sees too little of the scan
    overlay: bytes | None = None  # a JPEG file
    problems: list[str] = field(default_factory=list)


def review_frames(scan: Scan, frames: Sequence[Frame], settings: FrameSettings, most: int) -> Review:
    """Decodes up to `most` frames, evenly spread. Faults are listed and not raised."""
    posed = [frame for frame in frames if is_rigid(frame.pose)]
    review = Review(len(frames), len(frames) - len(posed))
    decoded = []
    for index in evenly_spread(len(posed), most):
        try:
            posed[index].load()
            decoded.append(posed[index])
        except InputError as error:
            review.problems.append(str(error))
    if not decoded:
        review.problems.append(f"None of the {len(frames)} frames is usable. Export them again.")
        return review
    aligner = Aligner(scan, decoded, settings)
    try:
        aligner.placed()
    except MisalignedError as error:
        review.problems.append(str(error))
    placed = {frame.name: frame for frame in map(aligner.place, decoded)}

    def shot(name: str) -> Shot:
        return Shot(name, placed[name].load(), WIDTH)

    for name, frame in placed.items():
        review.agreement[name] = Comparison.of(shot(name), frame.pose, aligner.renderer).agreement
    ranked = sorted(placed, key=lambda name: np.nan_to_num(review.agreement[name]))
    pictured = [ranked[at] for at in evenly_spread(len(ranked), PICTURED)]
    review.overlay = overlay(list(map(shot, pictured)), [placed[name].pose for name in pictured], aligner.renderer)
    return review
