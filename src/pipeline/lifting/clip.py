"""Image-text models that open_clip runs, such as CLIP and SigLIP 2.

open_clip's `create_model` builds both towers, fills them with random numbers and asks the hub for news. So each tower
is built alone here, and takes the published weights as they lie in the file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import open_clip
import torch
from open_clip.model import _build_vision_tower
from open_clip.transformer import Attention, QuickGELU, ResidualAttentionBlock, VisionTransformer
from timm.layers import to_2tuple
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.devices import Backend
from pipeline.errors import reading
from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.frozen import SkipInitialisation, Weights, freeze
from pipeline.lifting.hub import published_json

REMEDY = "Name an image-text model in open_clip's format, or upgrade open_clip_torch if the model is newer than it."
QUICK_GELU_SLOPE = 1.702
RESIZABLE_TRUNKS = ("vit_", "eva")  # timm's transformers that can resize their position embeddings to each image


class ImageTower:
    def __init__(self, spec: EncoderSpec, weights: Weights, backend: Backend) -> None:
        config = published_config(spec)
        with reading(f"the encoder {spec.model}", REMEDY):
            model = config["model_cfg"]
            vision = open_clip.CLIPVisionCfg(**model["vision_cfg"])
            vision.timm_model_pretrained = False
            if (vision.timm_model_name or "").startswith(RESIZABLE_TRUNKS):
                vision.timm_model_kwargs = (vision.timm_model_kwargs or {}) | {"dynamic_img_size": True}
            build = partial(_build_vision_tower, model["embed_dim"], vision, model.get("quick_gelu", False))
            self.net = load_tower(build, weights, "visual.", backend)
        if isinstance(self.net, VisionTransformer):
            self.net._embeds = partial(_embed_at_any_size, self.net)
        preprocessing = config.get("preprocess_cfg", {})
        self.size = to_2tuple(vision.image_size)[::-1]
        self.mean = preprocessing.get("mean", open_clip.OPENAI_DATASET_MEAN)
        self.std = preprocessing.get("std", open_clip.OPENAI_DATASET_STD)

    def last_layer(self, images: Tensor) -> Tensor:
        found = self.net.forward_intermediates(images, 1, normalize_intermediates=True, intermediates_only=True)
        return found["image_intermediates"][0]


def published_config(spec: EncoderSpec) -> dict[str, Any]:
    if spec.architecture:
        return {"model_cfg": open_clip.get_model_config(spec.architecture)}
    return published_json(spec, "open_clip_config.json")


def load_tower(build: Callable[[], nn.Module], weights: Weights, prefix: str, backend: Backend) -> Any:
    """The tower that `build` makes, frozen, with every weight taken from those whose names start with `prefix`."""
    with SkipInitialisation():
        tower = build()
    own = {name: weights[prefix + name] for name in tower.state_dict() if prefix + name in weights}
    tower.load_state_dict(own, strict=True, assign=True)
    for module in tower.modules():
        if isinstance(module, Attention) and module.in_proj_weight is not None:
            _split_projections(module)
        if isinstance(module, ResidualAttentionBlock) and isinstance(module.mlp.gelu, QuickGELU):
            _replace_quick_gelu(module.mlp)
    return freeze(tower, backend)


def _split_projections(attention: Attention) -> None:
    """open_clip would otherwise slice the joint weight at every call, and a packed weight cannot be sliced."""
    parts = map(nn.Parameter, attention.in_proj_weight.chunk(3))
    attention.q_proj_weight, attention.k_proj_weight, attention.v_proj_weight = parts
    attention.in_proj_weight = None


def _replace_quick_gelu(mlp: Any) -> None:
    """x sigmoid(a x) is silu(a x) / a. That is one pass in place of three, as the layers beside it absorb the a."""
    mlp.c_fc.weight.data = mlp.c_fc.weight.data.float() * QUICK_GELU_SLOPE
    mlp.c_fc.bias.data = mlp.c_fc.bias.data.float() * QUICK_GELU_SLOPE
    mlp.gelu = nn.SiLU(inplace=True)
    mlp.c_proj.weight.data = mlp.c_proj.weight.data.float() / QUICK_GELU_SLOPE


def _embed_at_any_size(tower: VisionTransformer, images: Tensor) -> Tensor:
    """The tower's own first step, with the position embeddings resized to the images' grid of patches."""
    patches = tower.conv1(images)
    trained = tower.positional_embedding[1:].T.unflatten(1, tower.grid_size)
    positions = F.interpolate(trained[None].float(), patches.shape[2:], mode="bicubic").to(patches.dtype)
    class_token = (tower.class_embedding + tower.positional_embedding[0]).expand(len(images), 1, -1)
    return tower.ln_pre(torch.cat([class_token, (patches + positions).flatten(2).mT], 1))
