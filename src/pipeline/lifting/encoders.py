"""Frozen image encoders that give one unit-length feature per patch."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from pipeline.devices import Backend
from pipeline.errors import reading
from pipeline.lifting import clip
from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.images import resized_pixels
from pipeline.lifting.weights import published_file
from pipeline.records import Array
from pipeline.records.views import PatchMaps

BATCH_PIXELS = {"cpu": 250_000, "cuda": 8_000_000}


class Encoder:
    def __init__(self, spec: EncoderSpec, backend: Backend, weights: clip.Weights | None = None) -> None:
        """Other `weights` than the published ones are for timing and shape tests; the workflow never gives any."""
        self.spec, self.backend = spec, backend
        weights = weights or load_file(published_file(spec))
        self.net: Any = (clip.ImageTower if spec.family == "clip" else self._timm)(weights, backend)
        config = getattr(self.net, "pretrained_cfg", {"mean": clip.MEAN, "std": clip.STD})
        self.mean, self.std = (255 * torch.tensor(config[key], device=backend.device) for key in ("mean", "std"))

    def encode(self, images: Sequence[bytes]) -> PatchMaps:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            pixels = np.stack(list(pool.map(lambda image: resized_pixels(image, self.spec.size), images)))
        return PatchMaps(self.maps(pixels, self._last_layer))

    def maps(self, pixels: Array, layer: Callable[[Tensor], Tensor]) -> Array:
        """(images, rows, columns, C) float16, from (images, height, width, 3) uint8.

        On a CPU, a thread does better with a batch of its own than with a share of every product.
        """
        device, threads = self.backend.device, torch.get_num_threads()
        batches = torch.as_tensor(pixels).split(max(1, BATCH_PIXELS[device.type] // pixels[0, ..., 0].size))

        @torch.inference_mode()
        def run(batch: Tensor) -> Tensor:
            return layer(((batch.to(device) - self.mean) / self.std).to(self.backend.dtype)).half()

        workers = min(threads, len(batches)) if device.type == "cpu" else 1
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,)) as pool:
            maps = list((pool.map if workers > 1 else map)(run, batches))
        torch.set_num_threads(threads)
        return torch.cat(maps).contiguous().cpu().numpy()

    def _timm(self, weights: clip.Weights, backend: Backend) -> Any:
        import timm  # slow, and CLIP does without it

        with reading(f"the encoder {self.spec.model}", "Name a timm model that gives feature maps at any image size."):
            is_sized = timm.get_pretrained_cfg(self.spec.model).fixed_input_size  # type: ignore[union-attr]
            sized: dict[str, Any] = {"img_size": self.spec.size[::-1]} if is_sized else {}
            net = timm.create_model(self.spec.model, True, pretrained_cfg_overlay={"state_dict": weights}, **sized)
            if not hasattr(net, "forward_intermediates"):
                raise ValueError("it gives no feature map")
        return net.to(backend.device, backend.dtype).eval()

    def _last_layer(self, pixels: Tensor) -> Tensor:
        if self.spec.family == "clip":
            return F.normalize(self.net.last_layer(pixels).float(), dim=3)
        found = self.net.forward_intermediates(pixels.permute(0, 3, 1, 2), 1, norm=True, intermediates_only=True)
        return F.normalize(found[0].permute(0, 2, 3, 1).float(), dim=3)
