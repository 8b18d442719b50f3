"""The GPUs of this machine, found without torch."""

import os
import shutil
import subprocess
from functools import cache

GPU_RULES = "encode_views", "train", "fit_scores", "predict"


@cache
def visible_cards() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [card for card in listed.replace(" ", "").split(",") if card not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    found = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return [] if found.returncode else found.stdout.split()
