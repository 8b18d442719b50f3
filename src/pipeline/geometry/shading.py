"""Greys for a scan that has no colour."""

from dataclasses import replace

import numpy as np

from pipeline.geometry.loose import loose_points
from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.surface import face_normals
from pipeline.records import Array
from pipeline.records.scans import Scan

GREYS = 175, 140, 215  # of surfaces that face x, y and z
NEIGHBOURS = 32  # enough for a noisy cloud's slopes to look smooth


def shaded(scan: Scan) -> Scan:
    """The scan in greys that follow its slopes. In one flat colour, its shape could not be seen."""
    if len(loose := loose_points(scan)):
        rgb = scan.rgb.copy()
        rgb[loose] = _greys(describe_neighbourhoods(scan.xyz[loose], NEIGHBOURS)[0])
        scan = replace(scan, rgb=rgb)
    if not len(scan.faces):
        return scan
    count = len(scan.faces)
    one_texel_each = np.column_stack([np.arange(count), np.ones((count, 2), int)])
    uv = np.zeros((count, 3, 2), np.float32)
    return replace(scan, uv=uv, sheet=one_texel_each, texels=_greys(face_normals(scan)))


def _greys(normals: Array) -> Array:
    """(n, 3) uint8. The normals may have any length."""
    slopes = np.square(normals, dtype=np.float64)
    grey = slopes @ GREYS / slopes.sum(1).clip(1e-30)
    return grey.astype(np.uint8)[:, None].repeat(3, 1)
