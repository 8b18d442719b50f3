from dataclasses import replace

import numpy as np
import pytest
import torch
from support.files import image_file

from pipeline.devices import choose_backend
from pipeline.errors import InputError
from pipeline.lifting.catalogue import ENCODERS
from pipeline.lifting.encoders import Encoder
from pipeline.lifting.images import open_image


def test_clip_maps_are_open_clips_last_layer_tokens_without_a_crop(room):
    import open_clip

    image = image_file(np.asarray(open_image(room.views[0].image)), "PNG")
    model, _, transform = open_clip.create_model_and_transforms(
        "ViT-B-16-quickgelu", "openai", image_resize_mode="squash"
    )
    model.visual.output_tokens = True
    with torch.no_grad():
        tokens = model.eval().visual(transform(open_image(image))[None])[1]
    wanted = torch.nn.functional.normalize(tokens, dim=2).view(14, 14, 768).numpy()
    found = Encoder(ENCODERS["clip-b16"], choose_backend()).encode([image]).features[0]
    assert found.dtype == np.float16 and (found * wanted).sum(2).mean() > 0.99


@pytest.mark.parametrize(
    ("name", "pretrained", "shape"),
    [("mobilenetv3", True, (15, 20, 576)), ("dinov2-s", True, (24, 32, 384)), ("clip-l14-336", False, (24, 24, 1024))],
)
def test_each_encoder_gives_unit_length_maps(room, name, pretrained, shape):
    features = Encoder(ENCODERS[name], choose_backend(), pretrained).encode([room.views[0].image]).features
    assert features.shape == (1, *shape)
    assert np.allclose(np.linalg.norm(features.astype(np.float32), axis=3), 1, atol=2e-3)


def test_missing_weights_are_an_error_and_never_random():
    with pytest.raises(InputError, match="weights of ViT-S-32"):
        Encoder(replace(ENCODERS["clip-b16"], model="ViT-S-32"), choose_backend())
