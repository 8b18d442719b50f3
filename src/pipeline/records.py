"""What the stages hand to each other.

Lengths are metres and +z is up. Cameras have OpenCV axes (x right, y down, z forward), and pixel
centres lie on whole numbers. N counts a scan's vertices, P the points sampled from it, K the classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NO_LABEL = -1
UV_STEPS = 65535
MAX_POINTS = 50_000_000  # in a file, or sampled from one


@dataclass(frozen=True)
class LabelSet:
    """A benchmark's classes. A label is an index into these lists; only benchmark files use `ids`."""

    name: str
    names: list[str]
    ids: list[int]
    has_objects: list[bool] | None = None  # None: the classes that have instances in training
    groups: list[str] | None = None  # head, common or tail


@dataclass(frozen=True)
class Scan:
    """A mesh or cloud, with its finite vertices in the file's order. The file has them at xyz @ axes.T + origin."""

    xyz: Array  # (N, 3) float32
    rgb: Array  # (N, 3) uint8
    faces: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    origin: Array = field(default_factory=lambda: np.zeros(3))  # float64; keeps far-off coordinates exact
    axes: Array = field(default_factory=lambda: np.eye(3))  # a rotation, times the file's units in a metre
    finite: Array | None = None  # bool for each of the file's vertices, where some were left out
    uv: Array | None = None  # (faces, 3, 2) float32 texture coordinates, from the bottom left
    sheet: Array | None = None  # (faces, 3): the first texel, width and height of each face's image; 0 wide for none
    texels: Array | None = None  # (T, 3) uint8: every image, row by row

    @property
    def units_per_metre(self) -> float:
        return float(np.linalg.norm(self.axes[0]))

    @property
    def has_colour(self) -> bool:
        colours = self.rgb if self.texels is None else self.texels
        return bool((colours != colours[0]).any())


@dataclass(frozen=True)
class Truth:
    label: Array  # (N,) int32, or NO_LABEL
    instance: Array  # (N,) int32, 0 for none
    accepted: Array | None = None  # (N, 3) int32: every label that counts as right, where there are several
    scored: Array | None = None  # (N,) bool, where a benchmark leaves vertices out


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
class Camera:
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    lens: Literal["pinhole", "opencv", "fisheye"] = "pinhole"
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # k1 k2 p1 p2 (opencv), or k1 to k4 (fisheye)

    def resized(self, width: int, height: int) -> "Camera":
        x, y = width / self.width, height / self.height
        centre = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return Camera(self.fx * x, self.fy * y, *centre, width, height, self.lens, self.distortion)


@dataclass(frozen=True)
class View:
    """A colour image and a depth map, taken from one pose through two cameras."""

    name: str
    pose: Array  # (4, 4) camera to world
    color_camera: Camera
    depth_camera: Camera
    image: bytes  # a JPEG or PNG file
    depth: Array  # (height, width) uint16 millimetres along the optical axis, 0 for no reading


@dataclass(frozen=True)
class Photo:
    """A posed image without depth."""

    camera: Camera
    image: bytes
    usable: Array | None = None  # (height, width) bool, where parts are anonymised


@dataclass(frozen=True)
class Frame:
    """A recorded frame that has not been decoded yet."""

    name: str
    pose: Array  # (4, 4) camera to world, in the scan file's coordinates; not finite if tracking was lost
    load: Callable[[], View | Photo]
    other_world: Array | None = None  # (4, 4) to a second world frame that the file names, which the scan may be in


@dataclass(frozen=True)
class PatchMaps:
    features: Array  # (views, rows, columns, channels) float16, unit length


@dataclass(frozen=True)
class Links:
    """Where each point appears in the views that see it. The L links are ordered by point."""

    count: Array  # (P,) uint16
    view: Array  # (L,) uint16
    uv: Array  # (L, 2) uint16: 0 to UV_STEPS from one edge of the colour image to the other

    @property
    def first(self) -> Array:
        """(P,) where each point's links begin."""
        return np.cumsum(self.count, dtype=np.int64) - self.count

    def at(self, points: Array, first: Array | None = None) -> "Links":
        """`first` saves counting through all the points again."""
        count, first = self.count[points], self.first if first is None else first
        ends = np.cumsum(count, dtype=np.int64)
        chosen = np.repeat(first[points] - ends + count, count) + np.arange(count.sum(dtype=np.int64))
        return Links(count, self.view[chosen], self.uv.take(chosen, 0))

    def in_views(self, kept: Array) -> "Links":
        """`kept` has a flag for each view."""
        stays = kept[self.view]
        before, first = np.append(0, stays.cumsum()), self.first
        count = before[first + self.count] - before[first]
        return Links(count.astype(np.uint16), self.view[stays], self.uv.compress(stays, 0))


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


@dataclass(frozen=True)
class Sample:
    """The n points of one block, as a model receives them."""

    xyz: Array  # (n, 3) float32
    rgb: Array  # (n, 3) float32, 0 to 1
    normal: Array  # (n, 3) float32
    links: Links
    maps: Array | None = None  # the scene's `PatchMaps.features`
    patches: Array | None = None  # (n, size, size, 3) uint8, cut from the image around each point
    label: Array | None = None  # (n,)
    instance: Array | None = None  # (n,) 0 for none
    offset: Array | None = None  # (n, 3) float32, from a point to its object's centre

    @property
    def columns(self) -> dict[str, Array]:
        """The arrays with a row for each point."""
        return {name: rows for name, rows in vars(self).items() if name not in ("links", "maps") and rows is not None}

    def at(self, points: Array) -> "Sample":
        columns = {name: rows.take(points, 0) for name, rows in self.columns.items()}
        return Sample(**columns, links=self.links.at(points), maps=self.maps)

    def turned(self, turn: Array, scale: float = 1.0) -> "Sample":
        """About the upright through its middle, which moves to the origin. `turn` is an orthogonal matrix."""

        def times_turn(vectors: Array) -> Array:  # not BLAS, whose threads would contend with torch's
            return np.einsum("nj,ij->ni", vectors, turn.astype(np.float32))

        pivot = self.xyz.mean(0) * np.array([1, 1, 0], np.float32)
        offset = None if self.offset is None else times_turn(self.offset) * scale
        return replace(self, xyz=times_turn(self.xyz - pivot) * scale, normal=times_turn(self.normal), offset=offset)


@dataclass(frozen=True)
class Regions:
    """A scan's S superpoints, described so that words can be matched to them."""

    feature: Array  # (S, C) float16 in CLIP's text space; zero far from anything seen
    size: Array  # (S,) points
    structure: Array  # (S, 3) float32 logits from geometry alone, for a floor, a ceiling and a wall
    pairs: Array  # (E, 2) int32: the regions that touch, or nearly


@dataclass(frozen=True)
class Prediction:
    ranked: Array  # (N, 3) int32: the likeliest labels, best first
    confidence: Array  # (N,) float32: the probability of the first
    instance: Array  # (N,) int32: 0 for none, else 1 + an index into the next two
    object_label: Array  # (objects,) int32
    object_score: Array  # (objects,) float32

    @property
    def label(self) -> Array:
        return self.ranked[:, 0]

    def at(self, rows: Array) -> "Prediction":
        return replace(self, ranked=self.ranked[rows], confidence=self.confidence[rows], instance=self.instance[rows])

    def with_gaps(self, finite: Array | None) -> "Prediction":
        """With a row that says nothing for each of the file's vertices that `Scan.finite` left out."""
        if finite is None:
            return self
        row = np.cumsum(finite) - 1
        ranked = np.where(finite[:, None], self.ranked[row], NO_LABEL)
        return replace(
            self, ranked=ranked, confidence=self.confidence[row] * finite, instance=self.instance[row] * finite
        )
