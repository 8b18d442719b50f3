"""Artifacts on disk, each written whole or not at all."""
