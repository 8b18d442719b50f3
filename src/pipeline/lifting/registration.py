"""The rigid motion that lays points on a scan, by point-to-plane ICP (Chen and Medioni, 1992) from several starts."""

from dataclasses import dataclass

import numpy as np

from pipeline.geometry.neighbours import describe_neighbourhoods, tree_of
from pipeline.geometry.sampling import one_per_cell
from pipeline.geometry.surface import draw_on_faces, face_areas, surface_positions
from pipeline.records import Array
from pipeline.records.scans import Scan

MOVED_POINTS = 500
SURFACE_SAMPLES = 100_000  # drawn on a mesh's faces
SPACING = 0.05  # metres between the points that stand for the scan
NORMAL_NEIGHBOURS = 12
START_SHIFTS = 0.5, -0.5, 1.2, -1.2  # metres, along each of the scan's main directions
REACHES = np.geomspace(0.6, 0.05, 20)  # metres, one for each round: a pair that is this far apart counts a quarter
DAMPING = 1e-3  # keeps still what the surfaces leave free, such as a slide along a bare wall
NEARLY_AS_CLOSE = 0.05  # closeness below the best motion's, within which a shorter one is preferred


@dataclass(frozen=True)
class Motion:
    matrix: Array  # (4, 4)
    shift: float  # metres, of the points' centre
    turn: float  # degrees
    travel: float  # metres, the mean over the points
    closeness: float  # about the share of the points that then lie on the scan


def register(points: Array, scan: Scan) -> Motion:
    """The shortest of the motions that fit about as well as any."""
    rng = np.random.default_rng(0)
    points = rng.permutation(points)[:MOVED_POINTS]
    surface = _Surface(scan, rng)
    starts = [np.zeros(3), *(shift * direction for shift in START_SHIFTS for direction in surface.main_directions())]
    motions = [_icp(points, surface, start) for start in starts]
    enough = max(motion.closeness for motion in motions) - NEARLY_AS_CLOSE
    return min((motion for motion in motions if motion.closeness >= enough), key=lambda motion: motion.travel)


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


def _icp(points: Array, surface: _Surface, start: Array) -> Motion:
    from scipy.spatial.transform import Rotation  # slow to import, and frames that agree well never need it

    centre = points.mean(0)
    rotation = Rotation.identity()
    position = centre + start
    for reach in REACHES:
        arms = rotation.apply(points - centre)
        normals, heights, weights = surface.pair(position + arms, reach)
        jacobian = np.hstack([np.cross(arms, normals), normals])
        weighted = jacobian.T * weights / weights.sum()
        step = np.linalg.solve(weighted @ jacobian + DAMPING * np.eye(6), -weighted @ heights)
        rotation = Rotation.from_rotvec(step[:3]) * rotation
        position = position + step[3:]

    moved = position + rotation.apply(points - centre)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.as_matrix()
    matrix[:3, 3] = position - rotation.apply(centre)
    return Motion(
        matrix,
        shift=float(np.linalg.norm(position - centre)),
        turn=float(np.degrees(rotation.magnitude())),
        travel=float(np.linalg.norm(moved - points, axis=1).mean()),
        closeness=float(surface.pair(moved, REACHES[-1])[2].mean()),
    )
