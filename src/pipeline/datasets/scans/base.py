"""A scan as its file has it, and what the readers share."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.errors import InputError, reading
from pipeline.records import Array
from pipeline.records.scans import MAX_POINTS, Scan

log = logging.getLogger(__name__)

FAR = 1000.0  # metres from the origin, past which float32 loses tenths of a millimetre
GREY = 128
COLOUR_NAMES = ("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")


@dataclass(frozen=True)
class ScanFile:
    path: Path
    xyz: Array  # (N, 3) in the file's own unit, frame and precision; perhaps not finite
    rgb: Array | None = None  # (N, 3) uint8
    faces: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    texture: dict[str, Array] = field(default_factory=dict)  # the fields of `Scan` that `textured` fills
    properties: dict[str, Array] = field(default_factory=dict)  # of the vertices, by lower-case name
    up: str | None = None  # the axis that the format promises, such as "y" for glTF
    metres: float | None = None  # in one unit, where the file or its format states it

    def __post_init__(self) -> None:
        if not len(self.xyz):
            raise InputError(f"{self.path} has no vertices. Export it again.")
        if len(self.faces) and not 0 <= self.faces.min() <= self.faces.max() < len(self.xyz):
            raise InputError(f"A face of {self.path} names a vertex that does not exist. Export it again.")

    @property
    def finite(self) -> Array:
        x, y, z = np.isfinite(self.xyz).T
        return x & y & z

    def as_stored(self) -> Scan:
        """For a file that is known to be in metres, upright and finite."""
        if bad := int((~self.finite).sum()):
            raise InputError(f"{self.path} has {bad} points whose coordinates are not finite. Download it again.")
        origin = np.zeros(3) if np.abs(self.xyz).max() < FAR else np.median(self.xyz, 0).astype(np.float64).round()
        rgb = np.full(self.xyz.shape, GREY, np.uint8) if self.rgb is None else self.rgb
        return Scan((self.xyz - origin).astype(np.float32), rgb, self.faces.astype(np.int32), origin, **self.texture)


def require_within_limit(points: int, path: Path) -> None:
    if points > MAX_POINTS:
        raise InputError(
            f"{path} has {points:,} points, over the limit of {MAX_POINTS:,}. Thin it, or cut it in parts."
        )


def named_colours(properties: Mapping[str, Array]) -> Array | None:
    for names in COLOUR_NAMES:
        if all(name in properties for name in names):
            return eight_bit(np.stack([properties[name] for name in names], 1))
    return None


def eight_bit(rgb: Array) -> Array:
    """From colours that run to 1, 255 or 65535."""
    if rgb.dtype == np.uint8:
        return rgb
    rgb = np.nan_to_num(rgb)
    brightest = rgb.max(initial=0)
    full = 1 if rgb.dtype.kind == "f" and brightest <= 1 else 255 if brightest <= 255 else 65535
    return (rgb * np.float32(255 / full)).round().clip(0, 255).astype(np.uint8)


def textured(uv: Array, material: Array, images: Sequence[Array | None]) -> dict[str, Array]:
    """`uv` is (faces, 3, 2), and `material` gives each face's image. One without an image keeps its vertex colours."""
    present = [image.reshape(-1, 3) for image in images if image is not None]
    if not present:
        return {}
    sizes = np.array([(0, 0) if image is None else image.shape[1::-1] for image in images], np.int64)
    sheets = np.column_stack([np.cumsum(sizes.prod(1)) - sizes.prod(1), sizes])
    return {"uv": np.nan_to_num(uv).astype(np.float32), "sheet": sheets[material], "texels": np.concatenate(present)}


def read_texture(name: str, beside: Path) -> Array | None:
    """Exporters often record a path of their own machine, so the file's name alone is tried too."""
    relative = Path(name.strip().strip('"').replace("\\", "/"))
    path = next((path for part in (relative, relative.name) if (path := beside.parent / part).is_file()), None)
    if path is None:
        log.warning("%s names the texture %s, which is missing. Labels are better with it.", beside, relative)
        return None
    with reading(path), Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def fan(sizes: Array) -> tuple[Array, Array]:
    """Polygons of these sizes as triangles: (T, 3) places in their corners laid end to end, and (T,) their polygon."""
    count = np.maximum(sizes - 2, 0)
    polygon = np.repeat(np.arange(len(sizes)), count)
    first, step = (np.cumsum(sizes) - sizes)[polygon], np.arange(count.sum()) - (np.cumsum(count) - count)[polygon]
    return np.stack([first, first + step + 1, first + step + 2], 1), polygon
