"""A scan to the points that are labelled."""

import math

from pipeline.errors import InputError, option
from pipeline.geometry.sampling import is_coarse, sample_evenly, sample_points
from pipeline.geometry.surfels import Surfels
from pipeline.records.scans import MAX_POINTS, Points, Scan
from pipeline.settings.preparation import SamplingSettings
from pipeline.stages.worker import Worker

FEWEST_POINTS = 200  # in a cloud
WIDEST_SPACING = 0.3  # metres between a cloud's points, past which they show no surface
# Sampling evenly
POINTS_ALONG = 150  # at least, on the longest side of a small scan
MOST_EVEN_POINTS = 2_000_000  # in a whole building, past which they lie farther apart
# Resampling for a model
DENSEST = 8  # points on a voxel's face, past which a scan is thinned
COARSEST_VOXEL = 0.02  # metres; density is never judged by a coarser voxel than this
POINTS_ALONG_A_VOXEL = 1.5
MOST_RESAMPLED_POINTS = MAX_POINTS // 4


def make(
    scan: Scan, sampling: SamplingSettings, worker: Worker, neighbours: int = 0, voxel_size: float | None = None
) -> Points:
    """`voxel_size` is given for a user's own scan, which may be far sparser or denser than the model expects."""
    spacing = None
    if sampling.method == "even":
        spacing = _even_spacing(_surface_of(scan), sampling)
    elif voxel_size is not None:
        spacing = _spacing_for_model(scan, _surface_of(scan), sampling, voxel_size)
    points = sample_points(scan, sampling, neighbours) if spacing is None else sample_evenly(scan, spacing)
    worker.notes["points"] = len(points.xyz)
    return points


def _even_spacing(surface: Surfels, sampling: SamplingSettings) -> float:
    finest = min(sampling.spacing, surface.extents()[2] / POINTS_ALONG)
    return max(finest, math.sqrt(surface.area / MOST_EVEN_POINTS))


def _spacing_for_model(scan: Scan, surface: Surfels, sampling: SamplingSettings, voxel_size: float) -> float | None:
    """None if the scan can be sampled as the settings say."""
    if sampling.method == "surface" and surface.from_faces:
        return None
    is_dense = len(scan.xyz) > DENSEST * surface.area / min(voxel_size, COARSEST_VOXEL) ** 2
    if not is_dense and not is_coarse(scan, voxel_size):
        return None
    return max(voxel_size / POINTS_ALONG_A_VOXEL, math.sqrt(surface.area / MOST_RESAMPLED_POINTS))


def _surface_of(scan: Scan) -> Surfels:
    surface, count = Surfels.of(scan), len(scan.xyz)
    if surface.from_faces:
        return surface
    if count < FEWEST_POINTS:
        raise InputError(f"The scan has {count} points and no faces, too few to show anything. Name a whole scan.")
    if not 0 < (spacing := math.sqrt(surface.area / count)) < WIDEST_SPACING:
        raise InputError(
            f"The scan's points lie about {spacing:.2f} m apart, so they show no indoor surface. "
            f"If they are not in metres, set {option('scan.units')}."
        )
    return surface
