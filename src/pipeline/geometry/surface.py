"""A mesh's surface."""

import numpy as np

from pipeline.errors import InputError
from pipeline.records import Array, Scan

MAX_POINTS = 50_000_000


def face_normals(scan: Scan) -> Array:
    """(faces, 3), each twice as long as its face's area."""
    a, b, c = (scan.xyz[corner] for corner in scan.faces.T)
    return np.cross(b - a, c - a)


def sample_surface(scan: Scan, spacing: float, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """One sample in each equal step of cumulative area. Each takes its label from its heaviest corner."""
    area = np.cumsum(np.linalg.norm(face_normals(scan), axis=1) / 2, dtype=np.float64)
    count = max(1, round(area[-1] / spacing**2))
    if count > MAX_POINTS:
        raise InputError(
            f"{area[-1]:.0f} square metres at sampling.spacing {spacing} is over the limit of {MAX_POINTS:,} points. "
            "Check that the scan is in metres, or raise the spacing."
        )
    corners = scan.faces[np.searchsorted(area, (np.arange(count) + rng.random(count)) * (area[-1] / count))]
    weights = rng.dirichlet((1, 1, 1), count).astype(np.float32)
    xyz, rgb = (np.einsum("nc,ncd->nd", weights, values[corners]) for values in (scan.xyz, scan.rgb))
    return xyz, rgb.round().astype(np.uint8), corners[np.arange(count), weights.argmax(1)]
