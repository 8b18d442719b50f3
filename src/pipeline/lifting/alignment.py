"""Placing recorded frames in a scan's frame, and refusing those that do not line up with it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.errors import InputError, some
from pipeline.lifting.comparison import Reference
from pipeline.lifting.correction import clear_correction
from pipeline.lifting.diagnosis import (
    SURE_AGREEMENT,
    fitting_interpretation,
    likely_cause,
    what_to_correct,
    what_to_declare,
)
from pipeline.lifting.images import to_millimetres
from pipeline.lifting.trial import Interpretation, Trial
from pipeline.records import Array
from pipeline.records.scans import Scan
from pipeline.records.views import MILLIMETRES, Frame, Photo, View
from pipeline.settings.datasets import FrameSettings

log = logging.getLogger(__name__)

PHOTO_ALLOWANCE = 0.6  # of `min_agreement`, for a correlation: exposure varies, and a scan's colours are blurred
NEARLY_AS_GOOD = 0.15  # agreement below the best reconstruction's, within which a larger one is preferred
NEARLY_AS_GOOD_MUTUALLY = 0.4  # the few photos of a fragment lie close together, and so resemble each other anywhere
MIN_REACH = 0.3  # metres; frames that measure nothing farther fail to overlap because their depth is too small


class MisalignedError(InputError):
    def __init__(self, message: str, overlay: bytes) -> None:
        super().__init__(message)
        self.overlay = overlay  # a JPEG file


class Aligner:
    def __init__(self, scan: Scan, frames: Sequence[Frame], settings: FrameSettings) -> None:
        """A scan without points gives only the frame to work in, and the frames are compared with each other."""
        self.scan = scan
        self.reference = Reference(scan)
        declared = Interpretation(settings.poses, settings.depth_scale)
        groups = by_reconstruction(frames)
        trials = {name: Trial(scan, self.reference, group, declared) for name, group in groups.items()}
        self.reconstruction = _best_fitting(trials)
        self.rejected = [name for name in trials if name != self.reconstruction]
        self.trial = trials[self.reconstruction]
        self.needed = settings.min_agreement * (PHOTO_ALLOWANCE if self.trial.has_photos else 1)
        self.is_lenient = settings.min_agreement < FrameSettings.min_agreement  # the user vouches for a poor fit

    @property
    def fit(self) -> float:
        """The agreement of the frames as they are declared, or NaN if they could not be compared."""
        return self.trial.fit.agreement

    def placed(self) -> list[Frame]:
        """The frames of the reconstruction that fits, with poses in the scan's frame and depth in millimetres."""
        if self.rejected:
            message = "Took the model %s, which fits the scan best, and left out %s."
            log.warning(message, self.reconstruction, some(self.rejected))
        if advice := self._objection():
            raise MisalignedError(f"{self._finding()} {advice}", self.trial.overlay())
        return [self.place(frame) for frame in self.trial.frames]

    def place(self, frame: Frame) -> Frame:
        interpretation = self.trial.fit.interpretation
        pose = interpretation.pose_in(self.scan, frame)
        return Frame(frame.name, pose, partial(_load, frame, pose, interpretation.depth_scale))

    def _objection(self) -> str | None:
        """The cause and the remedy, if the frames must be refused."""
        trial = self.trial
        if not trial.shots or not self.needed:
            return None
        if self.fit >= self.needed:
            correction = None if self.is_lenient else clear_correction(trial)
            return what_to_correct(correction) if correction else None
        # Frames that do not overlap are no evidence of a fault, unless they clearly do when read another way.
        is_unjudged = trial.is_mutual and np.isnan(self.fit) and self._see_something()
        if other := fitting_interpretation(trial, max(self.needed, SURE_AGREEMENT) if is_unjudged else self.needed):
            return what_to_declare(trial, other)
        if is_unjudged:
            return None
        correction = clear_correction(trial)
        if correction and correction.fit.agreement >= SURE_AGREEMENT:
            return what_to_correct(correction)
        return likely_cause(trial)

    def _see_something(self) -> bool:
        trial = self.trial
        if trial.has_scan:
            return any(each.shared.any() for each in trial.compare(trial.fit.interpretation))
        farthest = max(shot.depth.max() for _, shot in trial.shots if shot.depth is not None)
        return farthest / trial.declared.depth_scale > MIN_REACH

    def _finding(self) -> str:
        frames = f"The frames of {self.reconstruction}, the best of its models," if self.rejected else "The frames"
        subject = "the scan" if self.trial.has_scan else "each other"
        measure = "their colours correlate by" if self.trial.has_photos else "their depth agrees at"
        unseen = "they hardly see any of it" if self.trial.has_scan else "they hardly overlap"
        found = unseen if np.isnan(self.fit) else f"{measure} {self.fit:.0%}"
        shortfall = "" if self.fit >= self.needed else f", and {self.needed:.0%} is needed"
        return f"{frames} do not line up with {subject}: {found}{shortfall}."


def by_reconstruction(frames: Sequence[Frame]) -> dict[str, list[Frame]]:
    """The frames that share a world frame, the largest group first. There is always one."""
    groups: dict[str, list[Frame]] = {}
    for frame in frames:
        groups.setdefault(frame.reconstruction, []).append(frame)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1]))) or {"": []}


def _best_fitting(trials: dict[str, Trial]) -> str:
    """The first of those that fit about as well as any."""
    best = max(trials.values(), key=lambda trial: trial.fit.rank)
    enough = best.fit.rank - (NEARLY_AS_GOOD_MUTUALLY if best.is_mutual else NEARLY_AS_GOOD)
    return next(name for name, trial in trials.items() if trial.fit.rank >= enough)


def _load(frame: Frame, pose: Array, depth_scale: float) -> View | Photo:
    loaded = frame.load()
    if isinstance(loaded, Photo):
        return loaded
    depth = loaded.depth if depth_scale == MILLIMETRES else to_millimetres(loaded.depth, depth_scale)
    return replace(loaded, pose=pose, depth=depth)
