"""Frozen image encoders that give one unit-length feature per patch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from pipeline.devices import Backend
from pipeline.errors import reading
from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.images import resized_pixels
from pipeline.records import PatchMaps

BATCH = {"cpu": 4, "cuda": 32}


class Encoder:
    def __init__(self, spec: EncoderSpec, backend: Backend, pretrained: bool = True) -> None:
        """Random weights are for timing and shape tests only; the workflow never asks for them."""
        self.spec, self.backend = spec, backend
        remedy = "Check the connection to huggingface.co, or copy them into the folder that HF_HOME names."
        with reading(f"the weights of {spec.model}", remedy):
            net, config = (_open_clip if spec.library == "open_clip" else _timm)(spec, pretrained)
        self.net = net.to(backend.device, backend.dtype).eval()
        self.mean, self.std = (255 * torch.tensor(config[key], device=backend.device) for key in ("mean", "std"))

    @torch.inference_mode()
    def encode(self, images: Sequence[bytes]) -> PatchMaps:
        size, step, maps = self.spec.size, BATCH[self.backend.device.type], []
        for first in range(0, len(images), step):
            resized = [resized_pixels(data, size) for data in images[first : first + step]]
            pixels = (torch.as_tensor(np.stack(resized), device=self.backend.device) - self.mean) / self.std
            features = self._last_layer(pixels.permute(0, 3, 1, 2).to(self.backend.dtype))
            maps.append(F.normalize(features.permute(0, 2, 3, 1).float(), dim=3).half())
        return PatchMaps(torch.cat(maps).contiguous().cpu().numpy())

    def _last_layer(self, pixels: torch.Tensor) -> torch.Tensor:
        """(images, channels, rows, columns), after the final norm."""
        if self.spec.library == "timm":
            return self.net.forward_intermediates(pixels, indices=1, norm=True, intermediates_only=True)[0]
        found = self.net.forward_intermediates(pixels, 1, normalize_intermediates=True, intermediates_only=True)
        return found["image_intermediates"][0]


def _open_clip(spec: EncoderSpec, pretrained: bool) -> tuple[Any, dict[str, Any]]:
    import open_clip

    model = open_clip.create_model(spec.model, "openai" if pretrained else None, require_pretrained=pretrained)
    return model.visual, open_clip.get_pretrained_cfg(spec.model, "openai")


def _timm(spec: EncoderSpec, pretrained: bool) -> tuple[Any, dict[str, Any]]:
    import timm

    resizable: dict[str, Any] = {"dynamic_img_size": True} if spec.model.startswith("vit") else {}
    model: Any = timm.create_model(spec.model, pretrained=pretrained, **resizable)
    return model, model.pretrained_cfg
