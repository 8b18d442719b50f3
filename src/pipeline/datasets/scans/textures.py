"""Colour that belongs to a mesh's faces: texture images and plain colours."""

import io
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.datasets.formats.paths import named_file
from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.colours import GREY, eight_bit, varies
from pipeline.errors import InputError, reading
from pipeline.records import Array

log = logging.getLogger(__name__)

MAX_TEXELS = 1 << 30  # in all the textures of a scan: sixteen of 8,192 by 8,192
INSET = 0.01  # how far towards its face's centre a vertex reads the texture, since its corner may lie on a seam
NO_IMAGE = -1

ImageSource = Path | bytes  # a file, or the bytes of one


def find_texture(name: str, source: Path, scan: Path) -> Path | None:
    """The image that `source` names, which is the scan itself or one of its files. A missing one is reported."""
    path = named_file(name, source, scan)
    if path.is_file():
        return path
    log.warning("%s names the texture %s, which is missing. Labels are better with it.", source, name)
    return None


def read_textures(sources: Sequence[ImageSource | None], scan: Path) -> list[Array | None]:
    """(height, width, 3) uint8 for each source. Their sizes are checked before any of them is decoded."""
    texels = 0
    for source in filter(None, sources):
        with reading(_title(source, scan), "Export it again, or make it smaller."), _opened(source) as image:
            texels += image.width * image.height
    if texels > MAX_TEXELS:
        raise InputError(
            f"The textures of {scan} have {texels:,} pixels, over the limit of {MAX_TEXELS:,}. Make them smaller."
        )
    return [_decoded(source, scan) if source else None for source in sources]


def pixels_of(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):  # grey of over 8 bits, which Pillow's conversion would clip
        return eight_bit(np.asarray(image))[..., None].repeat(3, 2)
    return np.asarray(image.convert("RGB"))


def painted(file: ScanFile, uv: Array, image_of_face: Array, images: Sequence[Array | None]) -> ScanFile:
    """`uv` is (faces, 3, 2). A face with `NO_IMAGE`, or whose image is None, keeps its vertex colours."""
    sheets = np.zeros((len(images) + 1, 3), np.int64)  # the last row is that of NO_IMAGE
    first_texel: dict[int, int] = {}  # by an image's identity, so that one that is listed twice is kept once
    texels, total = [], 0
    for number, image in enumerate(images):
        if image is None:
            continue
        height, width = image.shape[:2]
        if id(image) not in first_texel:
            first_texel[id(image)] = total
            texels.append(image.reshape(-1, 3))
            total += width * height
        sheets[number] = first_texel[id(image)], width, height
    return _with_texture(file, uv, sheets[image_of_face], np.concatenate(texels)) if texels else file


def with_face_colours(file: ScanFile, rgb: Array | None) -> ScanFile:
    """`rgb` is (faces, 3). It counts where the file has no better colour. Each face becomes an image of one pixel."""
    if rgb is None or file.texture or varies(file.rgb) or (file.rgb is not None and not varies(rgb)):
        return file
    sheet = np.ones((len(rgb), 3), np.int64)
    sheet[:, 0] = np.arange(len(rgb))
    return _with_texture(file, np.zeros((len(rgb), 3, 2), np.float32), sheet, rgb)


def look_up(uv: Array, sheet: Array, texels: Array) -> Array:
    """(n, 3): the colours at (n, 2) texture coordinates, in sheets as `Scan` describes them."""
    first, width, height = sheet.T
    column = np.minimum((uv[:, 0] % 1 * width).astype(np.int64), width - 1)
    row = np.minimum((-uv[:, 1] % 1 * height).astype(np.int64), height - 1)
    return texels[first + row * width + column]


def _with_texture(file: ScanFile, uv: Array, sheet: Array, texels: Array) -> ScanFile:
    """The vertices take their faces' colours too, for the stages that see only vertices."""
    textured = sheet[:, 1] > 0
    if not textured.any():
        return file
    uv = np.nan_to_num(uv.astype(np.float32), posinf=0, neginf=0)
    rgb = np.full(file.xyz.shape, GREY, np.uint8) if file.rgb is None else file.rgb.copy()
    centre = uv[textured].mean(1)
    for corner in range(3):
        inside = (1 - INSET) * uv[textured, corner] + INSET * centre
        rgb[file.faces[textured, corner]] = look_up(inside, sheet[textured], texels)
    texture = {"uv": uv, "sheet": sheet, "texels": texels} if varies(texels) else {}
    return replace(file, rgb=rgb, texture=texture)


def _opened(source: ImageSource) -> Image.Image:
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)


def _decoded(source: ImageSource, scan: Path) -> Array:
    with reading(_title(source, scan)), _opened(source) as image:
        return pixels_of(image)


def _title(source: ImageSource, scan: Path) -> str:
    return f"a texture in {scan}" if isinstance(source, bytes) else str(source)
