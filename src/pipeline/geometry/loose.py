"""The points of a scan that stand for a surface on their own: all of a cloud, or a cloud that lies beside faces."""

import numpy as np

from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.records import Array
from pipeline.records.scans import Scan

FEWEST = 100
PLENTY = 5000  # so many are a cloud however they lie
NEIGHBOURS = 8
WIDEST_SPACING = 0.04  # of the scan's longest side


def loose_points(scan: Scan) -> Array:
    """Their indices. Vertices that a mesh has merely stopped using are too few or too far apart to be among them."""
    is_loose = unreferenced(scan)
    loose = np.flatnonzero(is_loose).astype(np.int32)
    return loose if not len(scan.faces) or _show_a_surface(scan, loose) else loose[:0]


def unreferenced(scan: Scan) -> Array:
    """(N,) whether each vertex is a corner of no face."""
    flags = np.ones(len(scan.xyz), bool)
    flags[scan.faces] = False
    return flags


def _show_a_surface(scan: Scan, points: Array) -> bool:
    if not FEWEST <= len(points) < PLENTY:
        return len(points) >= PLENTY
    _, spacing = describe_neighbourhoods(scan.xyz[points], NEIGHBOURS)
    return bool((spacing < WIDEST_SPACING * np.ptp(scan.xyz, axis=0).max()).mean() > 0.5)
