"""Image encoders that timm runs, such as DINOv2 and MobileNetV3."""

from typing import Any

import timm
from torch import Tensor

from pipeline.devices import Backend
from pipeline.errors import reading
from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.frozen import SkipInitialisation, Weights, freeze


class ImageTower:
    def __init__(self, spec: EncoderSpec, weights: Weights, backend: Backend) -> None:
        with reading(f"the encoder {spec.model}", "Name a timm model that gives feature maps at any image size."):
            trained: Any = timm.get_pretrained_cfg(spec.model)
            sizing: dict[str, Any] = {"img_size": spec.size[::-1]} if spec.size and trained.fixed_input_size else {}
            with SkipInitialisation():
                net = timm.create_model(spec.model, True, pretrained_cfg_overlay={"state_dict": weights}, **sizing)
            if not hasattr(net, "forward_intermediates"):
                raise ValueError("it gives no feature map")
        _, height, width = trained.input_size
        self.net = freeze(net, backend)
        self.size = width, height
        self.mean = trained.mean
        self.std = trained.std

    def last_layer(self, images: Tensor) -> Tensor:
        return self.net.forward_intermediates(images, 1, norm=True, intermediates_only=True)[0]
