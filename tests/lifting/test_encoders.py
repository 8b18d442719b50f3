from dataclasses import replace

import numpy as np
import open_clip
import pytest
import torch
from support.files import image_file

from pipeline.devices import choose_backend
from pipeline.errors import InputError
from pipeline.lifting.catalogue import ENCODERS, encoder_named
from pipeline.lifting.encoders import Encoder
from pipeline.lifting.images import open_image
from pipeline.lifting.text import TextEncoder

SENTENCES = ["A photo of a  Chair.", '<b>&"=1+1', "die Küche, 椅子", "a"]


@pytest.fixture(scope="module")
def reference():
    model, _, transform = open_clip.create_model_and_transforms(
        "ViT-B-16-quickgelu", "openai", image_resize_mode="squash"
    )
    model.visual.output_tokens = True
    return model.eval().requires_grad_(False), transform


@pytest.mark.parametrize(("precision", "least"), [("fp32", 0.9995), ("auto", 0.99)])
def test_both_towers_equal_open_clips(room, reference, precision, least):
    (model, transform), backend = reference, choose_backend(precision=precision)
    image = image_file(np.asarray(open_image(room.views[0].image)), "PNG")
    wanted = torch.nn.functional.normalize(model.visual(transform(open_image(image))[None])[1], dim=2).view(14, 14, 768)
    found = Encoder(ENCODERS["clip-b16"], backend).encode([image]).features[0]
    assert found.dtype == np.float16 and (found * wanted.numpy()).sum(2).mean() > least
    text = TextEncoder(ENCODERS["clip-b16"], backend).encode(SENTENCES).cpu()
    assert (text * model.encode_text(open_clip.tokenize(SENTENCES), normalize=True)).sum(1).min() > least


def test_the_default_encoder_equals_open_clips_under_random_weights(room):
    shallow = open_clip.get_model_config("ViT-L-14-336-quickgelu")
    shallow["vision_cfg"] |= {"layers": 2, "output_tokens": True}
    shallow["text_cfg"]["layers"] = 1
    model = open_clip.CLIP(**shallow).eval().requires_grad_(False)
    encoder = Encoder(ENCODERS["clip-l14-336"], choose_backend("cpu", "fp32"), model.state_dict())
    pixels = torch.randn(1, 336, 336, 3)
    assert torch.allclose(
        encoder.net.last_layer(pixels).flatten(1, 2), model.visual(pixels.permute(0, 3, 1, 2))[1], atol=1e-3
    )
    assert encoder.encode([room.views[0].image]).features.shape == (1, 24, 24, 1024)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("mobilenetv3", (15, 20, 576)), ("dinov2-s", (24, 32, 384)), ("timm/resnet18.a1_in1k", (14, 14, 512))],
)
def test_each_timm_encoder_gives_unit_length_maps(room, name, shape):
    features = Encoder(encoder_named(name), choose_backend()).encode([room.views[0].image]).features
    assert features.shape == (1, *shape)
    assert np.allclose(np.linalg.norm(features.astype(np.float32), axis=3), 1, atol=2e-3)


@pytest.mark.parametrize("name", ["dino", "timm/resnet18", "timm/../x.y"])
def test_an_unknown_encoder_names_the_choices(name):
    with pytest.raises(InputError, match=r"dinov2-s.*timm/resnet50"):
        encoder_named(name)


def test_missing_weights_are_an_error_and_never_random(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="weights of no_such_model"):
        Encoder(replace(ENCODERS["clip-b16"], model="no_such_model"), choose_backend())


def test_a_text_past_clips_context_is_refused():
    with pytest.raises(InputError, match="too long"):
        TextEncoder(ENCODERS["clip-b16"], choose_backend()).describe(["chair " * 80])
