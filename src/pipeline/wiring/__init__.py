"""Which stage makes what, and from what. The workflow and `segment` both go by this."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]  # a wheel, or a checkout
