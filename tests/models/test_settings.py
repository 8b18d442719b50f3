"""How an experiment's settings choose a model."""

from pathlib import Path

import pytest

from pipeline.errors import InputError
from pipeline.settings.config import load_config, read_config_files

CONFIG = load_config(read_config_files([Path(__file__).parents[2] / "config/config.yaml"]))


def resolved(**overlay):
    return CONFIG.resolve([overlay], "mine")


@pytest.mark.parametrize("preset", ["full", "cpu"])
@pytest.mark.parametrize("parent", ["scannet", "plus", "generated_rooms", "scannetpp"])
def test_words_are_a_model_that_trains_nothing(parent, preset):
    words = resolved(extends=parent, preset=preset, model={"name": "words"})
    assert resolved(extends=parent).trains and not words.trains
    assert (words.encoder.name, words.sampling.method) == ("clip-b16", "even")
    assert (words.views.select, words.views.area_per_view) == ("coverage", 3.0)
    assert words.model_modules == ()


def test_words_take_the_encoder_that_is_named_with_them():
    assert resolved(extends="plus", model={"name": "words"}, encoder={"name": "clip-l14"}).encoder.name == "clip-l14"


def test_words_have_no_weights_to_start_from():
    with pytest.raises(InputError, match="has no weights"):
        resolved(model={"name": "words"}, start_from="results/demo/model")
