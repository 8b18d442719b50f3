"""Telling that two files hold the same scan."""

import hashlib

import numpy as np

from pipeline.records.scans import Scan


def scan_identity(scan: Scan) -> str:
    """A digest of the places of the vertices. Their order, colours and labels do not count."""
    rows = np.ascontiguousarray(scan.xyz + np.float32(0))  # -0.0 becomes 0.0
    return hashlib.sha256(rows[np.lexsort(rows.T)].tobytes()).hexdigest()[:20]
