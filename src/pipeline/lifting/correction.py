"""Telling misaligned frames from noisy ones, where both agree only in part.

A shift along a wall leaves that wall and the floor in agreement. But one motion of the whole scan, or one depth scale,
then makes the rest agree too, which it cannot do for noise or for furniture that has been moved.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.lifting.comparison import Comparison
from pipeline.lifting.registration import Motion, register_photos, register_points
from pipeline.lifting.trial import Fit, Trial, median

MIN_GAIN = 0.1  # of agreement, which a correction must add
MIN_PHOTO_GAIN = 0.15  # of correlation
MAX_SPOILT = 0.5  # of its gain, which it may take from pixels that agreed; more, and it follows moved furniture
DRIFT_SHIFT = 0.15  # metres; a correction up to these three sizes is ordinary drift, and no fault
DRIFT_TURN = 3.0  # degrees
DRIFT_FACTOR = 1.05  # of depth
DEPTH_FACTORS = np.geomspace(1 / 2, 2, 15)  # tried on frames without a scan
FINER_FACTORS = np.geomspace(1 / 1.04, 1.04, 5)  # tried around the best of those


@dataclass(frozen=True)
class Correction:
    fit: Fit  # after it
    gain: float  # of agreement
    motion: Motion | None = None  # of the frames onto the scan; None where the depth scale was corrected instead


def clear_correction(trial: Trial) -> Correction | None:
    """The correction that makes the frames agree much better, if any. None is sought where none could gain enough."""
    if np.isnan(trial.fit.agreement) or (trial.has_photos and trial.is_mutual):
        return None
    if trial.has_photos:
        return _photos_moved(trial)
    before = _pooled(trial.compare(trial.fit.interpretation)) if trial.has_scan else trial.fit.agreement
    if before + MIN_GAIN > 1:
        return None
    found = [_rescaled_to_scan(trial), _moved(trial)] if trial.has_scan else [_rescaled_to_each_other(trial)]
    return max((each for each in found if each and each.gain >= MIN_GAIN), key=lambda each: each.gain, default=None)


def _moved(trial: Trial) -> Correction | None:
    interpretation = trial.fit.interpretation
    motion = register_points(trial.measured_points(interpretation), trial.reference.scan)
    if _is_drift(motion):
        return None
    after = trial.compare_moved(interpretation, motion.matrix)
    return Correction(Fit(interpretation, median([each.agreement for each in after])), _gain(trial, after), motion)


def _photos_moved(trial: Trial) -> Correction | None:
    interpretation = trial.fit.interpretation
    before = trial.compare(interpretation)
    agreement = np.array([each.agreement for each in before])
    if np.nanmean(agreement) + MIN_PHOTO_GAIN > 1 or not any(each.shared.any() for each in before):
        return None
    motion = register_photos(before, trial.reference)
    corrected = [each.agreement for each in trial.compare_moved(interpretation, motion.matrix)]
    gain = float(np.nanmean(np.nan_to_num(corrected) - agreement))
    if gain < MIN_PHOTO_GAIN or _is_drift(motion):
        return None
    return Correction(Fit(interpretation, median(corrected)), gain, motion)


def _is_drift(motion: Motion) -> bool:
    return motion.shift <= DRIFT_SHIFT and motion.turn <= DRIFT_TURN


def _rescaled_to_scan(trial: Trial) -> Correction | None:
    factor = median([each.depth_ratio for each in trial.compare(trial.fit.interpretation)])
    if not _is_beyond_drift(factor):
        return None
    fit = _fit_at(trial, factor)
    return Correction(fit, _gain(trial, trial.compare(fit.interpretation)))


def _rescaled_to_each_other(trial: Trial) -> Correction | None:
    factor = 1.0
    for steps in DEPTH_FACTORS, FINER_FACTORS:
        factor = max(factor * steps, key=lambda each: _fit_at(trial, each).rank)
    fit = _fit_at(trial, factor)
    return Correction(fit, fit.rank - trial.fit.rank) if _is_beyond_drift(factor) else None


def _is_beyond_drift(factor: float) -> bool:
    return max(factor, 1 / factor) > DRIFT_FACTOR


def _fit_at(trial: Trial, factor: float) -> Fit:
    """If the depth is `factor` times too large."""
    declared = trial.fit.interpretation
    return trial.fit_of(replace(declared, depth_scale=float(f"{declared.depth_scale * factor:.3g}")))


def _gain(trial: Trial, after: Sequence[Comparison]) -> float:
    """Both the share and the number of agreeing pixels must grow, as a motion changes how many see the scan."""
    before = trial.compare(trial.fit.interpretation)
    gain = min(_pooled(after), _agreeing(after) / _shared(before)) - _pooled(before)
    spoilt = sum((old.agreeing & new.shared & ~new.agreeing).sum() for old, new in zip(before, after, strict=True))
    return gain if spoilt / _shared(before) <= MAX_SPOILT * gain else 0.0


def _pooled(compared: Sequence[Comparison]) -> float:
    """The agreement of all the frames' pixels. A median would hide the few frames that face along a shift."""
    return _agreeing(compared) / _shared(compared)


def _agreeing(compared: Sequence[Comparison]) -> int:
    return sum(int(each.agreeing.sum()) for each in compared)


def _shared(compared: Sequence[Comparison]) -> int:
    return max(1, sum(int(each.shared.sum()) for each in compared))
