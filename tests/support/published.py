"""Tiny open_clip models with random weights, laid out as huggingface.co's cache holds them."""

import json
from copy import deepcopy

import open_clip
import torch
from safetensors.torch import save_file

from pipeline.lifting.catalogue import encoder_named

COMMIT = "c0ffee" + "0" * 34
SIDE = 64  # pixels, as trained
MEAN, STD = (0.4, 0.5, 0.6), (0.3, 0.2, 0.1)
VOCABULARY = {"<unk>": 0, "<eos>": 1, "<pad>": 2, "a": 3, "chair": 4, "red": 5}

_VIT = {"image_size": SIDE, "layers": 4, "width": 32, "head_width": 16, "patch_size": 16}
_TEXT = {"width": 32, "heads": 2, "layers": 2}
_TIMM = {"image_size": SIDE, "timm_proj": "none", "timm_model_kwargs": {"embed_dim": 32, "depth": 2, "num_heads": 2}}
KINDS = {
    "openai": {"quick_gelu": True, "vision_cfg": _VIT, "text_cfg": _TEXT},
    "averaging": {"vision_cfg": _VIT | {"pool_type": "avg", "final_ln_after_pool": True}, "text_cfg": _TEXT},
    "resnet": {"vision_cfg": {"image_size": SIDE, "layers": [1, 1, 1, 1], "width": 8}, "text_cfg": _TEXT},
    "convnext": {
        "vision_cfg": {"image_size": SIDE, "timm_model_name": "test_convnext", "timm_pool": ""},
        "text_cfg": _TEXT,
    },
    "siglip": {
        "vision_cfg": {
            **_TIMM,
            "timm_model_name": "vit_base_patch16_siglip_224",
            "timm_pool": "map",
            "timm_model_kwargs": _TIMM["timm_model_kwargs"] | {"img_size": SIDE},
        },
        "text_cfg": {
            **_TEXT,
            "context_length": 16,
            "vocab_size": len(VOCABULARY),
            "hf_tokenizer_name": "tests/siglip",
            "tokenizer_kwargs": {"clean": "canonicalize"},
            "no_causal_mask": True,
            "pool_type": "last",
            "proj_bias": True,
        },
    },
}


def publish(cache, kind):
    """Its spec, and open_clip's own model as the reference."""
    config = {"embed_dim": 32, **KINDS[kind]}
    model = (open_clip.CustomTextCLIP if kind == "siglip" else open_clip.CLIP)(**deepcopy(config))
    for bias in (each for each in model.parameters() if each.ndim == 1):  # zeros and ones would hide a forgotten one
        bias.data += 0.2 * torch.randn_like(bias)

    repository = cache / f"models--tests--{kind}"
    folder = repository / "snapshots" / COMMIT
    folder.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    described = {"model_cfg": config, "preprocess_cfg": {"mean": MEAN, "std": STD}}
    (folder / "open_clip_config.json").write_text(json.dumps(described))
    if kind == "siglip":
        _write_tokenizer(folder)
    return encoder_named(f"hf-hub:tests/{kind}"), model.eval().requires_grad_(False)


def _write_tokenizer(folder):
    """One token for each word, and then the end of the sentence."""
    sentence = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<eos>", "type_id": 0}}]
    pair = [*sentence, {"Sequence": {"id": "B", "type_id": 1}}]
    ending = {"<eos>": {"id": "<eos>", "ids": [VOCABULARY["<eos>"]], "tokens": ["<eos>"]}}
    tokenizer = {
        "version": "1.0",
        "model": {"type": "WordLevel", "vocab": VOCABULARY, "unk_token": "<unk>"},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {"type": "TemplateProcessing", "single": sentence, "pair": pair, "special_tokens": ending},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<pad>"}))
