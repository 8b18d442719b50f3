"""OpenAI's CLIP, forward only, straight from its published weights. The tests hold it equal to open_clip.

Labelling by words needs another last block and other image sizes than that library offers, and importing and building
its model takes longer than a whole query may.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.devices import Backend

Weights = Mapping[str, Tensor]
MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
HEAD_WIDTH = 64
HEADS_AT_ONCE = 2  # their logits stay in the processor's cache
SHARPNESS, CONTEXT_SHARE = 2.5, 0.35
GELU_SLOPE = 1.702  # x sigmoid(1.702 x) is silu(1.702 x) / 1.702, and the layers on either side absorb the factors


class Dense:
    """On a CPU with bf16, oneDNN would otherwise rearrange the weights at every call, for a quarter of its time."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.is_packed = weight.is_cpu and weight.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
        self.weight, self.bias = (
            torch.ops.mkldnn._reorder_linear_weight(weight, 1024) if self.is_packed else weight,
            bias,
        )

    def __call__(self, x: Tensor, silu: bool = False) -> Tensor:
        if self.is_packed:
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "swish" if silu else "none", [], "")
        y = F.linear(x, self.weight, self.bias)
        return F.silu(y, inplace=True) if silu else y


class Block:
    def __init__(self, weights: Weights, prefix: str, backend: Backend) -> None:
        def pair(name: str, scale: float = 1.0, bias_scale: float = 1.0) -> tuple[Tensor, Tensor]:
            weight, bias = (weights[f"{prefix}{name}{part}"].to(backend.device) for part in ("weight", "bias"))
            return (weight if scale == 1 else weight * scale).to(backend.dtype), (bias * bias_scale).to(backend.dtype)

        self.first_norm, self.second_norm = pair("ln_1."), pair("ln_2.")
        self.qkv, self.project = Dense(*pair("attn.in_proj_")), Dense(*pair("attn.out_proj."))
        self.widen = Dense(*pair("mlp.c_fc.", GELU_SLOPE, GELU_SLOPE))
        self.narrow = Dense(*pair("mlp.c_proj.", 1 / GELU_SLOPE))

    def __call__(self, x: Tensor, causal: bool = False) -> Tensor:
        return self.feed_forward(self.attend(*self.heads(x), causal=causal).add_(x))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.narrow(self.widen(_norm(x, self.second_norm), silu=True)).add_(x)

    def heads(self, x: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each (batch, heads, tokens, HEAD_WIDTH)."""
        return self.qkv(_norm(x, self.first_norm)).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4).unbind()

    def attend(self, q: Tensor, k: Tensor, v: Tensor, *, causal: bool = False) -> Tensor:
        if self.qkv.is_packed and not causal:  # torch's fused attention leaves the bf16 units idle on AMD processors
            parts = (each.contiguous().flatten(0, 1).split(HEADS_AT_ONCE) for each in (q * HEAD_WIDTH**-0.5, k, v))
            attended = torch.cat([(a @ b.mT).softmax(2) @ c for a, b, c in zip(*parts, strict=True)]).view(q.shape)
        else:
            attended = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
        return self.project(attended.transpose(1, 2).flatten(2))


class _Tower:
    def __init__(self, weights: Weights, prefix: str, backend: Backend) -> None:
        own = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
        depth = sum(name.startswith("transformer.") and name.endswith("ln_1.bias") for name in own)
        self.blocks = [Block(own, f"transformer.resblocks.{index}.", backend) for index in range(depth)]
        self.weights, self.backend = own, backend

    def _weight(self, name: str) -> Tensor:
        return self.weights[name].to(self.backend.device, self.backend.dtype)

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return _norm(x, (self._weight(f"{name}.weight"), self._weight(f"{name}.bias")))


class ImageTower(_Tower):
    """Takes normalised pixels (images, height, width, 3) of any size that is whole patches."""

    def __init__(self, weights: Weights, backend: Backend) -> None:
        super().__init__(weights, "visual.", backend)
        self.patch: int = self.weights["conv1.weight"].shape[-1]
        self.embed = self._weight("conv1.weight").permute(0, 2, 3, 1).flatten(1)

    def last_layer(self, pixels: Tensor) -> Tensor:
        """(images, rows, columns, width), after the final norm."""
        x = self._embed(pixels)
        for block in self.blocks:
            x = block(x)
        return self._as_map(x, pixels)

    def text_aligned(self, pixels: Tensor) -> Tensor:
        """(images, rows, columns, C) in the text's space.

        As in ClearCLIP, the last block attends from query to query, with no residual and no MLP. Late tokens still
        describe the whole image as much as their patch. So that attention is sharpened, the values also come from
        two blocks earlier, and some of the image's own embedding is taken away.
        """
        x, last = self._embed(pixels), self.blocks[-1]
        for block in self.blocks[:-3]:
            x = block(x)
        earlier = last.heads(x)[2]
        x = self.blocks[-2](self.blocks[-3](x))
        query, key, value = last.heads(x)
        patches = self._as_map(last.attend(SHARPNESS * query, query, (value + earlier) / 2), pixels)
        whole = self._norm(last.feed_forward(x[:, :1] + last.attend(query[:, :, :1], key, value)), "ln_post")
        patches, whole = (F.normalize((each @ self._weight("proj")).float(), dim=-1) for each in (patches, whole))
        return patches - CONTEXT_SHARE * whole[:, None]

    def _embed(self, pixels: Tensor) -> Tensor:
        patches = pixels.unflatten(2, (-1, self.patch)).unflatten(1, (-1, self.patch)).transpose(2, 3).flatten(3)
        x = F.linear(patches, self.embed).flatten(1, 2)
        x = torch.cat([self._weight("class_embedding").expand(len(x), 1, -1), x], 1)
        return self._norm(x + self._positions(*patches.shape[1:3]), "ln_pre")

    def _positions(self, rows: int, columns: int) -> Tensor:
        trained = self._weight("positional_embedding")
        grid = trained[1:].T.unflatten(1, (round(len(trained[1:]) ** 0.5), -1))[None].float()
        resized = F.interpolate(grid, (rows, columns), mode="bicubic")[0].flatten(1).T
        return torch.cat([trained[:1], resized.to(trained.dtype)])

    def _as_map(self, tokens: Tensor, pixels: Tensor) -> Tensor:
        return self._norm(tokens[:, 1:], "ln_post").unflatten(1, (pixels.shape[1] // self.patch, -1))


class TextTower(_Tower):
    def __init__(self, weights: Weights, backend: Backend) -> None:
        super().__init__(weights, "", backend)
        self.context = len(self.weights["positional_embedding"])

    def __call__(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """(sentences, C) from token numbers. Attention is causal, so nothing is padded to the full context."""
        tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(each) for each in sentences], batch_first=True)
        x = self.weights["token_embedding.weight"][tokens] + self.weights["positional_embedding"][: tokens.shape[1]]
        x = x.to(self.backend.device, self.backend.dtype)
        for block in self.blocks:
            x = block(x, causal=True)
        last = x[range(len(x)), [len(each) - 1 for each in sentences]]
        return self._norm(last, "ln_final") @ self._weight("text_projection")


def _norm(x: Tensor, weights: tuple[Tensor, Tensor]) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], *weights)
