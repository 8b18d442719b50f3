"""Points to their normals."""

from pipeline.geometry.normals import estimate_normals
from pipeline.records.scans import Normals, Points, Scan


def make(scan: Scan, points: Points, neighbours: int) -> Normals:
    return estimate_normals(scan, points, neighbours)
