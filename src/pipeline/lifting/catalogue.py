"""The image encoders that a config can name."""

import re
from dataclasses import dataclass
from typing import Literal

from pipeline.errors import InputError


@dataclass(frozen=True)
class EncoderSpec:
    family: Literal["clip", "timm"]
    model: str  # its name under timm/ on huggingface.co
    size: tuple[int, int]  # width and height that every image is resized to, without cropping

    @property
    def module(self) -> str:
        """The code that runs this family. A key counts it alone, so that editing another family reruns nothing."""
        return "pipeline.lifting.clip" if self.family == "clip" else "pipeline.lifting.encoders"


ENCODERS = {
    "clip-l14-336": EncoderSpec("clip", "vit_large_patch14_clip_336.openai", (336, 336)),
    "clip-l14": EncoderSpec("clip", "vit_large_patch14_clip_224.openai", (224, 224)),
    "clip-b16": EncoderSpec("clip", "vit_base_patch16_clip_224.openai", (224, 224)),
    "dinov2-s": EncoderSpec("timm", "vit_small_patch14_dinov2.lvd142m", (448, 336)),
    "dinov2-b": EncoderSpec("timm", "vit_base_patch14_dinov2.lvd142m", (448, 336)),
    "dinov2-l": EncoderSpec("timm", "vit_large_patch14_dinov2.lvd142m", (560, 420)),
    "mobilenetv3": EncoderSpec("timm", "mobilenetv3_small_100.lamb_in1k", (640, 480)),
}
READS_TEXT = [name for name, spec in ENCODERS.items() if spec.family == "clip"]
ANY_SIZE = 448, 448  # a whole number of patches of 8, 14, 16 or 32 pixels


def encoder_named(name: str, where: str = "encoder.name") -> EncoderSpec:
    """One of the table's, or `timm/<model>.<weights>` for any other that timm publishes."""
    if found := re.fullmatch(r"timm/(\w[\w-]*\.[\w.-]+)", name):
        return EncoderSpec("timm", found[1], ANY_SIZE)
    if name not in ENCODERS:
        choices = ", ".join(ENCODERS)
        raise InputError(
            f"{where} is {name!r}, which is not one of: {choices}, or a name such as timm/resnet50.a1_in1k."
        )
    return ENCODERS[name]


def text_encoder_named(name: str, where: str) -> EncoderSpec:
    """As `encoder_named`, for an encoder that must read words too."""
    if name.lower() not in READS_TEXT:
        raise InputError(f"{where} is {name!r}, which is not one of: {', '.join(READS_TEXT)}.")
    return ENCODERS[name.lower()]
