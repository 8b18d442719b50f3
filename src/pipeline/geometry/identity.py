"""Telling that two files hold the same scan."""

import numpy as np

from pipeline.records.scans import Scan

STEP = 1e-4  # metres; far above what another file format rounds away, and far below what two scans differ by


def scan_identity(scan: Scan) -> str:
    """The number of vertices and how they spread. Their order, colours, labels, place and attitude do not count."""
    centred = scan.xyz - scan.xyz.mean(0, dtype=np.float64)
    spreads = np.sqrt(np.linalg.eigvalsh(centred.T @ centred / len(centred)).clip(0))
    radius = np.linalg.norm(centred, axis=1)
    lengths = *spreads, radius.mean(), np.mean(radius**4) ** (1 / 4)
    return " ".join([str(len(centred)), *(str(round(length / STEP)) for length in lengths)])
