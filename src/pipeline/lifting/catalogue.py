"""The image encoders that a config can name."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class EncoderSpec:
    family: Literal["clip", "timm"]
    model: str  # its name under timm/ on huggingface.co
    size: tuple[int, int]  # width and height that every image is resized to, without cropping


ENCODERS = {
    "clip-l14-336": EncoderSpec("clip", "vit_large_patch14_clip_336.openai", (336, 336)),
    "clip-l14": EncoderSpec("clip", "vit_large_patch14_clip_224.openai", (224, 224)),
    "clip-b16": EncoderSpec("clip", "vit_base_patch16_clip_224.openai", (224, 224)),
    "dinov2-s": EncoderSpec("timm", "vit_small_patch14_dinov2.lvd142m", (448, 336)),
    "mobilenetv3": EncoderSpec("timm", "mobilenetv3_small_100.lamb_in1k", (640, 480)),
}
READS_TEXT = [name for name, spec in ENCODERS.items() if spec.family == "clip"]
