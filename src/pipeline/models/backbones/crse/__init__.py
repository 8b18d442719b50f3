"""CLIP-cRSE: a sparse window transformer whose attention is biased by geometry, colour and image features."""

from pipeline.models.backbones.crse.network import Network

__all__ = ["Network"]
