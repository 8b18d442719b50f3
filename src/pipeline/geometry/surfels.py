"""A scan's surface as a fixed number of small oriented pieces, from which its size and its shape are measured."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.geometry.neighbours import area_of_points, describe_neighbourhoods
from pipeline.geometry.surface import draw_on_faces, face_normals, surface_positions
from pipeline.records import Array
from pipeline.records.scans import Scan

SAMPLES = 20_000
NEIGHBOURS = 12


@dataclass(frozen=True)
class Surfels:
    """Surface elements."""

    xyz: Array
    normal: Array  # unit length, of either sign
    share: Array  # of the whole area
    area: float
    from_faces: bool

    @staticmethod
    def of(scan: Scan) -> "Surfels":
        """Chosen by index and not by position, so that a turned scan gives the same surfels, turned."""
        rng = np.random.default_rng(0)
        normals = face_normals(scan).astype(np.float64)
        if (areas := np.linalg.norm(normals, axis=1)).any():
            xyz = surface_positions(scan, *draw_on_faces(areas, SAMPLES, rng))
        else:
            xyz = scan.xyz[rng.permutation(len(scan.xyz))[:SAMPLES]]
        normal, spacing = describe_neighbourhoods(xyz, NEIGHBOURS)
        each = area_of_points(np.minimum(spacing, np.quantile(spacing, 0.9)), NEIGHBOURS).astype(np.float64)
        area, share = areas.sum() / 2 or each.sum(), (each + 1e-30) / (each + 1e-30).sum()
        return Surfels(xyz.astype(np.float64), normal.astype(np.float64), share, float(area), bool(areas.any()))

    def scaled(self, factor: float) -> "Surfels":
        return replace(self, xyz=self.xyz * factor, area=self.area * factor**2)

    def extents(self) -> Array:
        """Along the principal axes, smallest first, without stray points."""
        inliers = self.xyz - np.median(self.xyz, 0)
        distance = np.linalg.norm(inliers, axis=1)
        inliers = inliers[distance <= 3 * np.quantile(distance, 0.9)]
        along = inliers @ np.linalg.eigh(np.cov(inliers.T, ddof=0))[1]
        return np.sort(np.ptp(np.quantile(along, (0.005, 0.995), axis=0), axis=0))
