"""A glTF material's base colour: a factor times a texture. Factors are linear light, and textures are sRGB."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pipeline.datasets.scans.colours import linear_to_srgb, srgb_to_linear, varies
from pipeline.datasets.scans.gltf.document import Document, Tree
from pipeline.datasets.scans.textures import read_textures
from pipeline.records import Array

CLAMP_TO_EDGE = 33071
MIRRORED_REPEAT = 33648
REPEAT = 10497
WHITE = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Paint:
    """What decides the pixels of a material's image. Materials with equal paints share one image."""

    factor: tuple[float, ...] | None  # None where the material states none
    source: int | None  # the image's number in the file
    wrap: tuple[int, int] = (REPEAT, REPEAT)  # along u and v


@dataclass(frozen=True)
class Material:
    factor: Array | None = None  # (3,) linear
    image: Array | None = None  # with the factor applied
    texture: Tree = field(default_factory=dict)  # the file's "texture info", which places the image
    wrap: tuple[int, int] = (REPEAT, REPEAT)

    @property
    def uv_attribute(self) -> str:
        return f"TEXCOORD_{self._transform.get('texCoord', self.texture.get('texCoord', 0))}"

    def placed(self, uv: Array) -> Array:
        """(n, 2) in `image` from its bottom left, from the file's coordinates, which begin at the top left."""
        angle = self._transform.get("rotation", 0)
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        uv = (uv * np.array(self._transform.get("scale", (1.0, 1.0)))) @ rotation.T + self._transform.get("offset", 0)
        for axis, mode in enumerate(self.wrap):
            if mode == CLAMP_TO_EDGE:
                uv[:, axis] = uv[:, axis].clip(1e-6, 1 - 1e-6)  # exactly 1 would wrap round to 0
            elif mode == MIRRORED_REPEAT:
                uv[:, axis] /= 2  # the image has its mirror image attached
        return uv * (1, -1) + (0, 1)

    @property
    def _transform(self) -> Tree:
        return self.texture.get("extensions", {}).get("KHR_texture_transform", {})


def read_materials(document: Document, used: Iterable[int]) -> dict[int, Material]:
    stated = {index: _colour_of(document.tree["materials"][index]) for index in used}
    paints = {index: _paint(document, factor, texture) for index, (factor, texture) in stated.items()}
    distinct = list(dict.fromkeys(paints.values()))
    sources = {index: document.image(index) for index in {paint.source for paint in distinct} if index is not None}
    images = read_textures(
        [None if paint.source is None else sources[paint.source] for paint in distinct], document.path
    )
    finished = {paint: _finished(paint, image) for paint, image in zip(distinct, images, strict=True)}
    return {index: Material(*finished[paint], stated[index][1], paint.wrap) for index, paint in paints.items()}


def _colour_of(material: Tree) -> tuple[list[float] | None, Tree]:
    """The factor and the texture. Some scanning apps want no shading, and so make a black surface emit the photo."""
    if older := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        factor, texture = older.get("diffuseFactor"), older.get("diffuseTexture", {})
    else:
        usual = material.get("pbrMetallicRoughness", {})
        factor, texture = usual.get("baseColorFactor"), usual.get("baseColorTexture", {})
    is_black = factor is not None and not any(factor[:3])
    if any(material.get("emissiveFactor", ())) and (is_black or (not texture and "emissiveTexture" in material)):
        return material["emissiveFactor"], material.get("emissiveTexture", {})
    return factor, texture


def _paint(document: Document, factor: list[float] | None, texture: Tree) -> Paint:
    rgb = None if factor is None else tuple(factor[:3])
    if not texture:
        return Paint(rgb, None)
    stated = document.tree["textures"][texture["index"]]
    choices = [stated, *stated.get("extensions", {}).values()]  # extensions name WebP and AVIF images
    source = next((choice["source"] for choice in choices if "source" in choice), None)
    sampler = document.tree["samplers"][stated["sampler"]] if "sampler" in stated else {}
    return Paint(rgb, source, (sampler.get("wrapS", REPEAT), sampler.get("wrapT", REPEAT)))


def _finished(paint: Paint, image: Array | None) -> tuple[Array | None, Array | None]:
    """The factor and the image. An image of one colour is only another factor, and leaves vertex colours in sight."""
    factor = np.array(paint.factor or WHITE, float)
    if image is None:
        return None if paint.factor is None else factor, None
    if not varies(image.reshape(-1, 3)):
        return factor * srgb_to_linear(image[0, 0]), None
    if (factor != 1).any():
        tinted = linear_to_srgb(srgb_to_linear(np.arange(256))[:, None] * factor)  # (256, 3)
        image = np.stack([tinted[:, channel][image[..., channel]] for channel in range(3)], -1)
    for axis, mode in zip((1, 0), paint.wrap, strict=True):
        if mode == MIRRORED_REPEAT:
            image = np.concatenate([image, np.flip(image, axis)], axis)
    return factor, image
