"""The image encoders that a config can name."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class EncoderSpec:
    library: Literal["open_clip", "timm"]
    model: str
    size: tuple[int, int]  # width and height that every image is resized to, without cropping


ENCODERS = {
    # Without "-quickgelu", open_clip loads OpenAI's weights under the wrong activation and only warns.
    "clip-l14-336": EncoderSpec("open_clip", "ViT-L-14-336-quickgelu", (336, 336)),
    "clip-b16": EncoderSpec("open_clip", "ViT-B-16-quickgelu", (224, 224)),
    "dinov2-s": EncoderSpec("timm", "vit_small_patch14_dinov2.lvd142m", (448, 336)),
    "mobilenetv3": EncoderSpec("timm", "mobilenetv3_small_100.lamb_in1k", (640, 480)),
}
