"""The rigid motion that lays frames on a scan.

Measured points are laid on it by point-to-plane ICP (Chen and Medioni, 1992) from several starts. Photos are laid on it
by direct image alignment, from coarse to fine. SciPy is slow to import, and frames that agree well never need it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.geometry.neighbours import describe_neighbourhoods, tree_of
from pipeline.geometry.poses import rays_of
from pipeline.geometry.sampling import one_per_cell
from pipeline.geometry.surface import draw_on_faces, face_areas, surface_positions
from pipeline.lifting.comparison import Comparison, Reference
from pipeline.records import Array
from pipeline.records.scans import Scan

MOVED_POINTS = 500
SURFACE_SAMPLES = 100_000  # drawn on a mesh's faces
SPACING = 0.05  # metres between the points that stand for the scan
NORMAL_NEIGHBOURS = 12
START_SHIFTS = 0.5, -0.5, 1.2, -1.2  # metres, along each of the scan's main directions
REACHES = np.geomspace(0.6, 0.05, 20)  # metres, one for each round: a pair that is this far apart counts a quarter
NEARLY_AS_CLOSE = 0.05  # share of points on the scan, below the best motion's, within which a shorter one is preferred
BLURS = np.geomspace(5, 1, 16)  # pixels, one for each round
DAMPING = 1e-3  # keeps still what the evidence leaves free, such as a slide along a bare wall


@dataclass(frozen=True)
class Motion:
    centre: Array  # of what the frames show, before the motion
    matrix: Array = field(default_factory=lambda: np.eye(4))

    @property
    def shift(self) -> float:
        """Metres that the centre moves."""
        return float(np.linalg.norm(self.apply(self.centre) - self.centre))

    @property
    def turn(self) -> float:
        """Degrees."""
        cosine = (np.trace(self.matrix[:3, :3]) - 1) / 2
        return float(np.degrees(np.arccos(cosine.clip(-1, 1))))

    def apply(self, points: Array) -> Array:
        return points @ self.matrix[:3, :3].T + self.matrix[:3, 3]

    def improved(self, places: Array, slopes: Array, errors: Array, weights: Array) -> "Motion":
        """After one Gauss-Newton step. Each error grows by its slope (n, 3) for a metre that its place is moved."""
        from scipy.spatial.transform import Rotation

        pivot = self.apply(self.centre)
        jacobian = np.hstack([np.cross(places - pivot, slopes), slopes])
        weighted = jacobian.T * weights / weights.sum()
        turn, shift = np.linalg.solve(weighted @ jacobian + DAMPING * np.eye(6), -weighted @ errors).reshape(2, 3)
        step = np.eye(4)
        step[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
        step[:3, 3] = pivot + shift - step[:3, :3] @ pivot
        return Motion(self.centre, step @ self.matrix)


def register_points(points: Array, scan: Scan) -> Motion:
    """The shortest of the motions that fit about as well as any."""
    rng = np.random.default_rng(0)
    points = rng.permutation(points)[:MOVED_POINTS]
    surface = _Surface(scan, rng)
    starts = [np.zeros(3), *(shift * direction for shift in START_SHIFTS for direction in surface.main_directions())]
    motions = [_icp(points, surface, start) for start in starts]
    closeness = np.array([surface.closeness(motion.apply(points)) for motion in motions])
    good = [motions[index] for index in np.flatnonzero(closeness >= closeness.max() - NEARLY_AS_CLOSE)]
    return min(good, key=lambda motion: np.linalg.norm(motion.apply(points) - points))


class _Surface:
    def __init__(self, scan: Scan, rng: np.random.Generator) -> None:
        xyz = scan.xyz[:: len(scan.xyz) // SURFACE_SAMPLES + 1]
        if len(scan.faces):
            xyz = np.concatenate([xyz, surface_positions(scan, *draw_on_faces(face_areas(scan), SURFACE_SAMPLES, rng))])
        self.xyz = xyz[one_per_cell(xyz, SPACING)[0]]
        self.normals = describe_neighbourhoods(self.xyz, NORMAL_NEIGHBOURS)[0]
        self.tree = tree_of(self.xyz)

    def main_directions(self) -> Array:
        """(3, 3), one in each row: the principal axes of the normals."""
        return np.linalg.eigh(self.normals.T @ self.normals)[1].T

    def pair(self, points: Array, reach: float) -> tuple[Array, Array, Array]:
        """For each point, the normal of the nearest surface, its height above that, and a Geman-McClure weight."""
        distance, nearest = self.tree.query(points, eps=0.5)
        normals = self.normals[nearest]
        heights = ((points - self.xyz[nearest]) * normals).sum(1)
        apart = np.maximum(np.abs(heights), distance - SPACING)
        return normals, heights, (1 + np.square(apart / reach)) ** -2

    def closeness(self, points: Array) -> float:
        """About the share of them that lie on the surface."""
        *_, weights = self.pair(points, REACHES[-1])
        return float(weights.mean())


def _icp(points: Array, surface: _Surface, start: Array) -> Motion:
    matrix = np.eye(4)
    matrix[:3, 3] = start
    motion = Motion(points.mean(0), matrix)
    for reach in REACHES:
        places = motion.apply(points)
        motion = motion.improved(places, *surface.pair(places, reach))
    return motion


def register_photos(compared: Sequence[Comparison], reference: Reference) -> Motion:
    """The nearest motion under which the scan's brightness matches the photos'. Some photo must see the scan."""
    motion = Motion(np.concatenate([each.places for each in compared]).mean(0))
    for blur in BLURS:
        moved = [reference.compare(each.shot, motion.matrix @ each.pose) for each in compared]
        terms = [_brightness_terms(each, blur) for each in moved if each.shared.any()]
        if not terms:
            break
        places, slopes, errors = map(np.concatenate, zip(*terms, strict=True))
        motion = motion.improved(places, slopes, errors, weights=1 / (1 + np.square(errors)))
    return motion


def _brightness_terms(compared: Comparison, blur: float) -> tuple[Array, Array, Array]:
    """For each shared pixel: its place, the slope of brightness there, and the scan's brightness less the photo's."""
    camera = compared.shot.camera
    shared = compared.shared
    scan = _brightness(compared.colour, shared, blur)
    photo = _brightness(compared.shot.colour, shared, blur)
    down, right = np.gradient((scan + photo) / 2)
    across = np.stack([right * camera.fx, down * camera.fy], 2)
    along = -(across * rays_of(camera)[..., :2]).sum(2)  # so that nothing changes along a pixel's own ray
    slopes = np.dstack([across, along])[shared] / compared.rendered[shared][:, None]
    return compared.places, slopes @ compared.pose[:3, :3].T, (scan - photo)[shared]


def _brightness(colour: Array, shared: Array, blur: float) -> Array:
    """Blurred over the shared pixels alone, and standardised, as exposure varies."""
    from scipy.ndimage import gaussian_filter

    grey = gaussian_filter(colour.mean(2) * shared, blur) / gaussian_filter(shared * 1.0, blur).clip(min=1e-6)
    return (grey - grey[shared].mean()) / max(grey[shared].std(), 1)
