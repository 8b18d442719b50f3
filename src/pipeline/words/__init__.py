"""Labelling and searching by words, with no training."""
