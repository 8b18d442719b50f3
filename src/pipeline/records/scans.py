"""A scan, and the points that are sampled from it."""

from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.records import Array

MAX_POINTS = 50_000_000  # in a file, or sampled from one


@dataclass(frozen=True)
class Scan:
    """A mesh or cloud, with its vertices in the file's order. The file has them at xyz @ axes.T + origin."""

    xyz: Array  # (N, 3) float32
    rgb: Array  # (N, 3) uint8
    faces: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    origin: Array = field(default_factory=lambda: np.zeros(3))  # float64; keeps far-off coordinates exact
    axes: Array = field(default_factory=lambda: np.eye(3))  # a rotation, times the file's units in a metre
    finite: Array | None = None  # which of the file's vertices are kept, if some are not finite or not of the room
    uv: Array | None = None  # (faces, 3, 2) float32 texture coordinates, from the bottom left
    sheet: Array | None = None  # (faces, 3): the first texel, width and height of each face's image; 0 wide for none
    texels: Array | None = None  # (T, 3) uint8: every image, row by row

    @property
    def units_per_metre(self) -> float:
        return float(np.linalg.norm(self.axes[0]))

    @property
    def has_colour(self) -> bool:
        return any((colours != colours[0]).any() for colours in (self.rgb, self.texels) if colours is not None)

    def part(self, kept: Array) -> "Scan":
        """The vertices that `kept` flags, and the faces among them."""
        if kept.all():
            return self
        in_file = np.ones(len(kept), bool) if self.finite is None else self.finite.copy()
        in_file[in_file.copy()] = kept
        is_whole = kept[self.faces].all(1)
        return replace(
            self,
            xyz=self.xyz[kept],
            rgb=self.rgb[kept],
            faces=(np.cumsum(kept, dtype=np.int32) - 1)[self.faces[is_whole]],
            finite=in_file,
            uv=None if self.uv is None else self.uv[is_whole],
            sheet=None if self.sheet is None else self.sheet[is_whole],
        )


@dataclass(frozen=True)
class Points:
    """The points that a model sees, and how they relate to the scan's vertices."""

    xyz: Array  # (P, 3) float32
    rgb: Array  # (P, 3) uint8
    vertex: Array  # (P,) int32: the vertex whose label a point takes
    nearest: Array  # (N,) int32: the point whose prediction a vertex takes
    axis: Array | None = None  # (P, 3) unsigned normals, where thinning has already searched the neighbours


@dataclass(frozen=True)
class Normals:
    direction: Array  # (P, 3) float16, unit length


@dataclass(frozen=True)
class Blocks:
    """Lists of point indices, laid end to end."""

    start: Array  # (blocks + 1,) int64
    members: Array  # int32
    core: Array  # bool: False for a member that only gives context, and is predicted in another block

    def __len__(self) -> int:
        return len(self.start) - 1

    def span(self, block: int) -> slice:
        return slice(self.start[block], self.start[block + 1])
