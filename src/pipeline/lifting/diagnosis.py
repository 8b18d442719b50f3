"""Why frames do not line up, and what to do about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from pipeline.errors import option
from pipeline.lifting.correction import Correction
from pipeline.lifting.trial import Fit, Interpretation, Trial, median
from pipeline.records.views import MILLIMETRES
from pipeline.settings.datasets import Convention

CONVENTIONS = {
    "opencv": "camera-to-world with OpenCV axes",
    "opengl": "camera-to-world with OpenGL axes (y up, z backward), as ARKit and Blender write them",
    "opencv-inverted": "world-to-camera with OpenCV axes",
    "opengl-inverted": "world-to-camera with OpenGL axes",
}
USUAL_DEPTH_SCALES = 1000, 1, 10, 100, 256, 4000, 5000, 10_000  # units in a metre
SCALE_ERROR = 0.04  # share by which a measured scale may miss a usual one
WHOLE_METRES_ERROR = 0.4  # the same, where depth was rounded to whole metres
SURE_AGREEMENT = 0.85  # below it, another interpretation may merely make up for part of a shift
SAME_SIZE = 2.0  # the factor within which a misplaced camera may explain depths that are too large or too small
SAME_SHAPE = 0.8  # correlation of depths
SIMILAR_COLOURS = 0.6  # correlation
SAME_COLOURS = 0.9


def fitting_interpretation(trial: Trial, needed: float) -> Fit | None:
    """Another camera convention or depth unit, under which the frames agree."""
    conventions = [replace(trial.declared, poses=name) for name in get_args(Convention)]
    best = trial.best_of(conventions)
    if best.rank < needed and not trial.has_photos:
        best = trial.best_of(replace(each, depth_scale=scale) for each in conventions for scale in _scales(trial, each))
        if best.interpretation.depth_scale not in USUAL_DEPTH_SCALES:
            needed = max(needed, SURE_AGREEMENT)
    return best if best.rank >= needed else None


def what_to_declare(trial: Trial, fit: Fit) -> str:
    declared = trial.declared
    found = fit.interpretation
    sentences = []
    if found.poses != declared.poses:
        sentences.append(f"The poses are {CONVENTIONS[found.poses]}. Set {option('frames.poses')} to {found.poses}.")
    if found.depth_scale != declared.depth_scale:
        sentences.append(
            f"The depth unit is wrong: the images hold {found.depth_scale:g} units to a metre of the scan. "
            f"Set {option('frames.depth_scale')} to that, or check {option('scan.units')}."
        )
    sentences.append(f"They then agree at {fit.agreement:.0%}.")
    if trial.has_scan and not trial.has_photos and fit.agreement < SURE_AGREEMENT:
        sentences.append("That is still low, so check first that the scan was not moved or turned without its poses.")
    return " ".join(sentences)


def what_to_correct(correction: Correction) -> str:
    agreement = correction.fit.agreement
    if motion := correction.motion:
        return (
            f"They agree at {agreement:.0%} once the scan is moved by {motion.shift:.2f} m and turned by "
            f"{motion.turn:.0f} degrees, so it was probably moved without its poses. Export them from one frame. "
            f"{_how_to_overrule()}"
        )
    return (
        f"They agree at {agreement:.0%} if the depth images hold {correction.fit.interpretation.depth_scale:g} units "
        f"to a metre, so the depth unit is probably wrong. Set {option('frames.depth_scale')} to that, or check "
        f"{option('scan.units')}. {_how_to_overrule()}"
    )


def likely_cause(trial: Trial) -> str:
    """For frames that no interpretation fits."""
    if trial.has_scan and not trial.has_photos and _only_depth_is_wrong(trial):
        return (
            "The poses fit, but no one depth unit does, as when each depth image is stretched to its full range "
            "or overflows 16 bits. Export depth in millimetres."
        )
    if not trial.has_scan:
        cause = "The poses may belong to other frames, or depth may be stretched: export it in millimetres."
    elif trial.has_photos:
        cause = "The scan may have been moved, turned or scaled without its poses: export them from one frame."
    else:
        cause = (
            "The scan may have been moved, turned or scaled without its poses, or depth may be stretched: "
            "export them from one frame, with depth in millimetres."
        )
    return f"No other camera convention or depth unit fits either. {cause} {_how_to_overrule()}"


def _how_to_overrule() -> str:
    return f"If they are right as they are, lower {option('frames.min_agreement')}."


def _scales(trial: Trial, interpretation: Interpretation) -> Sequence[float]:
    """The depth scales that are worth a try: the one that the scan suggests, or a usual one near it."""
    if not trial.has_scan:
        return USUAL_DEPTH_SCALES
    found = interpretation.depth_scale * median([each.depth_ratio for each in trial.compare(interpretation)])
    if np.isnan(found):
        return [MILLIMETRES]
    near = [each for each in USUAL_DEPTH_SCALES if abs(found / each - 1) < _scale_error(each)]
    return near or [float(f"{found:.3g}")]


def _scale_error(scale: float) -> float:
    return WHOLE_METRES_ERROR if scale == 1 else SCALE_ERROR


def _only_depth_is_wrong(trial: Trial) -> bool:
    """A camera that is a little out of place sees similar shapes and colours too, but at about the right distance."""
    compared = trial.compare(trial.fit.interpretation)
    ratio = median([each.depth_ratio for each in compared])
    shape = median([each.depth_correlation for each in compared])
    colours = median([each.colour_correlation for each in compared])
    if 1 / SAME_SIZE < ratio < SAME_SIZE:
        return colours > SAME_COLOURS
    return shape > SAME_SHAPE or colours > SIMILAR_COLOURS
