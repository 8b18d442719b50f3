"""How well each of a scan's frames agrees with it, for `scenelift check`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.poses import is_rigid
from pipeline.geometry.sampling import evenly_spread
from pipeline.lifting.alignment import Aligner, MisalignedError, by_reconstruction
from pipeline.lifting.comparison import Reference, Shot, overlay
from pipeline.records.scans import Scan
from pipeline.records.views import Frame
from pipeline.settings.datasets import FrameSettings

PICTURED = 6  # frames in the overlay


@dataclass
class Review:
    frames: int  # of the reconstruction that fits, where a capture has several
    lost: int  # frames without a usable pose
    agreement: dict[str, float] = field(default_factory=dict)  # by frame; NaN where it sees too little of the scan
    overlay: bytes | None = None  # a JPEG file
    problems: list[str] = field(default_factory=list)


def review_frames(scan: Scan, frames: Sequence[Frame], settings: FrameSettings, most: int) -> Review:
    """Decodes up to `most` frames, evenly spread. Faults are listed and not raised."""
    groups = by_reconstruction(frames)
    reviews = {}
    decoded = []
    for name, group in groups.items():
        posed = [frame for frame in group if is_rigid(frame.pose)]
        reviews[name] = Review(len(group), len(group) - len(posed))
        decoded += _decodable([posed[place] for place in evenly_spread(len(posed), most)], reviews[name].problems)
    if not decoded:
        review = next(iter(reviews.values()))
        review.problems.append(f"None of the {review.frames} frames is usable. Export them again.")
        return review

    aligner = Aligner(scan, decoded, settings)
    review = reviews[aligner.reconstruction]
    try:
        aligner.placed()
    except MisalignedError as error:
        review.problems.append(str(error))
    placed = list(map(aligner.place, aligner.trial.frames))
    for frame in placed:
        review.agreement[frame.name] = aligner.reference.compare(_shot(frame), frame.pose).agreement
    review.overlay = _worst_to_best(placed, review.agreement, aligner.reference)
    return review


def _decodable(frames: Sequence[Frame], problems: list[str]) -> list[Frame]:
    """What is wrong with the other frames is added to `problems`."""
    whole = []
    for frame in frames:
        try:
            frame.load()
            whole.append(frame)
        except InputError as error:
            problems.append(str(error))
    return whole


def _worst_to_best(frames: Sequence[Frame], agreement: dict[str, float], reference: Reference) -> bytes:
    ranked = sorted(frames, key=lambda frame: np.nan_to_num(agreement[frame.name]))
    pictured = [ranked[place] for place in evenly_spread(len(ranked), PICTURED)]
    return overlay(list(map(_shot, pictured)), [frame.pose for frame in pictured], reference)


def _shot(frame: Frame) -> Shot:
    return Shot(frame.name, frame.load())
