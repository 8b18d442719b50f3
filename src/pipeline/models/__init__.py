"""The networks and their losses. A model takes a list of samples and returns an `Output`."""

from importlib import import_module
from typing import TYPE_CHECKING

from pipeline.settings.models import ModelSettings

if TYPE_CHECKING:
    from pipeline.models.base import BaseNetwork


def build_model(settings: ModelSettings, classes: int, map_channels: int, pretrained: bool = False) -> "BaseNetwork":
    """The `Network` of the module that `settings` names. `pretrained` starts image backbones from published weights."""
    network = import_module(f"pipeline.models.{settings.name}").Network(settings, classes, map_channels)
    if pretrained:
        network.load_pretrained()
    return network
