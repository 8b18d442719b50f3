"""A scan's surface as a fixed number of small oriented pieces, from which its size and its shape are measured."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.geometry.loose import loose_points
from pipeline.geometry.neighbours import area_of_points, describe_neighbourhoods
from pipeline.geometry.surface import draw_on_faces, face_normals, surface_positions
from pipeline.records import Array
from pipeline.records.scans import Scan

SAMPLES = 20_000
NEIGHBOURS = 12
WIDEST = 0.9  # the quantile of the spacings at which they are capped, as an outlier stands for no surface
TRIMMED = 0.005  # of the surfels, at either end of an extent


@dataclass(frozen=True)
class Surfels:
    """Surface elements. They are chosen by index and not by position, so a turned scan gives the same ones, turned."""

    xyz: Array  # (n, 3) float64
    normal: Array  # (n, 3) of unit length and either sign
    share: Array  # (n,) of the whole area
    area: float
    from_faces: bool  # whether the scan has faces of any area

    @staticmethod
    def of(scan: Scan) -> "Surfels":
        rng = np.random.default_rng(0)
        areas = np.linalg.norm(face_normals(scan).astype(np.float64), axis=1) / 2
        if not areas.any():
            return _of_cloud(scan.xyz, rng)
        on_faces = _measured(surface_positions(scan, *draw_on_faces(areas, SAMPLES, rng)))
        mesh = replace(on_faces, area=float(areas.sum()), from_faces=True)
        loose = loose_points(scan)
        return _joined(mesh, _of_cloud(scan.xyz[loose], rng), rng) if len(loose) else mesh

    def scaled(self, factor: float) -> "Surfels":
        return replace(self, xyz=self.xyz * factor, area=self.area * factor**2)

    def thinned(self, count: int) -> "Surfels":
        """About `count` surfels, spread evenly by area. Their normals span more, so noise disturbs them less."""
        if len(self.xyz) <= count:
            return self
        priority = np.random.default_rng(0).random(len(self.xyz)) / self.share
        kept = np.sort(np.argpartition(priority, count)[:count])
        return replace(_measured(self.xyz[kept]), area=self.area, from_faces=self.from_faces)

    def extents(self) -> Array:
        """Along the principal axes, smallest first, without stray points."""
        centred = self.xyz - np.median(self.xyz, 0)
        distance = np.linalg.norm(centred, axis=1)
        inliers = centred[distance <= 3 * np.quantile(distance, 0.9)]
        along = inliers @ np.linalg.eigh(np.cov(inliers.T, ddof=0))[1]
        return np.sort(np.ptp(np.quantile(along, (TRIMMED, 1 - TRIMMED), axis=0), axis=0))


def _of_cloud(xyz: Array, rng: np.random.Generator) -> Surfels:
    return _measured(xyz[rng.permutation(len(xyz))[:SAMPLES]])


def _measured(xyz: Array) -> Surfels:
    normal, spacing = describe_neighbourhoods(xyz, NEIGHBOURS)
    areas = area_of_points(np.minimum(spacing, np.quantile(spacing, WIDEST)), NEIGHBOURS).astype(np.float64)
    share = (areas + 1e-30) / (areas + 1e-30).sum()
    return Surfels(xyz.astype(np.float64), normal.astype(np.float64), share, float(areas.sum()), from_faces=False)


def _joined(mesh: Surfels, cloud: Surfels, rng: np.random.Generator) -> Surfels:
    """Each part keeps surfels in proportion to its area."""
    area = mesh.area + cloud.area
    parts = []
    for part in mesh, cloud:
        kept = rng.permutation(len(part.xyz))[: 1 + int(SAMPLES * part.area / area)]
        share = part.share[kept] / part.share[kept].sum() * max(part.area / area, 1e-30)
        parts.append((part.xyz[kept], part.normal[kept], share))
    xyz, normal, share = map(np.concatenate, zip(*parts, strict=True))
    return Surfels(xyz, normal, share, area, from_faces=True)
