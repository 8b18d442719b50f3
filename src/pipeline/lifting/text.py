"""Words as points in CLIP's space."""

from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import functional as F

from pipeline.devices import Backend
from pipeline.errors import InputError
from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.clip import TextTower
from pipeline.lifting.weights import published_file
from pipeline.records import Array

PROMPTS = (
    "a photo of a {}.",
    "a photo of the {} in a room.",
    "there is a {} in the scene.",
    "a close-up photo of a {}.",
    "a blurry photo of the {}.",
    "a cropped photo of the {}.",
    "a rendering of a {}.",
    "a photo of a large {}.",
)
BATCH = 256


class TextEncoder:
    def __init__(self, spec: EncoderSpec, backend: Backend) -> None:
        self.tower = TextTower(load_file(published_file(spec)), backend)
        self.tokenizer = Tokenizer.from_file(str(published_file(spec, "tokenizer.json"))).compile()

    def describe(self, names: Sequence[str]) -> Array:
        """(names, C) float32, unit length: each name's mean over the prompts."""
        embedded = self.encode([prompt.format(name) for name in names for prompt in PROMPTS])
        return F.normalize(embedded.unflatten(0, (len(names), -1)).mean(1), dim=1).cpu().numpy()

    @torch.inference_mode()
    def encode(self, sentences: Sequence[str]) -> torch.Tensor:
        tokens = [list(self.tokenizer.encode(sentence).ids) for sentence in sentences]
        if max(map(len, tokens)) > self.tower.context:
            raise InputError(f"{max(sentences, key=len)[:80]!r}... is too long for CLIP. Keep it under 50 words.")
        batches = [self.tower(tokens[first : first + BATCH]) for first in range(0, len(tokens), BATCH)]
        return F.normalize(torch.cat(batches).float(), dim=1)
