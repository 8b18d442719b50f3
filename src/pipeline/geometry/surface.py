"""A mesh's surface."""

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.compiled import compiled
from pipeline.records import Array
from pipeline.records.scans import MAX_POINTS, Scan


def face_normals(scan: Scan) -> Array:
    """(faces, 3), each twice as long as its face's area."""
    a, b, c = (scan.xyz.take(corner, 0) for corner in scan.faces.T)
    return np.cross(b - a, c - a)


def face_areas(scan: Scan) -> Array:
    return np.linalg.norm(face_normals(scan), axis=1) / 2


def draw_on_faces(areas: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """One place in each equal step of cumulative area: its face (n,), and the weights of its corners (n, 3)."""
    total = np.cumsum(areas, dtype=np.float64)
    face = np.searchsorted(total, (np.arange(count) + rng.random(count)) * (total[-1] / count))
    return face, rng.dirichlet((1, 1, 1), count).astype(np.float32)


def surface_positions(scan: Scan, face: Array, weights: Array) -> Array:
    return np.einsum("nc,ncd->nd", weights, scan.xyz[scan.faces[face]])


def surface_colours(scan: Scan, face: Array, weights: Array) -> Array:
    """(n, 3) uint8, from the texture where a face has one."""
    rgb = _blend_corners(scan.rgb, scan.faces, face, weights)
    if scan.texels is not None and scan.uv is not None and scan.sheet is not None:
        _look_up_texels(scan.uv, scan.sheet, scan.texels, face, weights, rgb)
    return rgb


def sample_surface(scan: Scan, spacing: float, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Positions, colours and vertices of an area-uniform sample. Each takes its label from its heaviest corner."""
    areas = face_areas(scan)
    area = areas.sum(dtype=np.float64)
    count = max(1, round(area / spacing**2))
    if count > MAX_POINTS:
        raise InputError(
            f"{area:.0f} square metres at sampling.spacing {spacing} is over the limit of {MAX_POINTS:,} points. "
            "Check that the scan is in metres, or raise the spacing."
        )
    face, weights = draw_on_faces(areas, count, rng)
    vertex = scan.faces[face, weights.argmax(1)]
    return surface_positions(scan, face, weights), surface_colours(scan, face, weights), vertex


@compiled
def _blend_corners(colours: Array, faces: Array, face: Array, weights: Array) -> Array:
    rgb = np.empty((len(face), 3), np.uint8)
    for place in range(len(face)):
        for channel in range(3):
            mixed = 0.5  # so that truncation rounds
            for corner in range(3):
                mixed += weights[place, corner] * colours[faces[face[place], corner], channel]
            rgb[place, channel] = mixed
    return rgb


@compiled
def _look_up_texels(uv: Array, sheet: Array, texels: Array, face: Array, weights: Array, rgb: Array) -> None:
    for place, own in enumerate(face):
        first, width, height = sheet[own]
        if width:
            u = v = 0.0
            for corner in range(3):
                u += weights[place, corner] * uv[own, corner, 0]
                v += weights[place, corner] * uv[own, corner, 1]
            row = min(int((-v % 1) * height), height - 1)  # v counts from the bottom, and textures repeat
            column = min(int((u % 1) * width), width - 1)
            rgb[place] = texels[first + row * width + column]
