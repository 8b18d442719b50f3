"""Published weights, from the local cache of huggingface.co when they are there."""

from pathlib import Path

from pipeline.errors import reading
from pipeline.lifting.catalogue import EncoderSpec

WEIGHT_FILES = {"clip": "open_clip_model.safetensors", "timm": "model.safetensors"}
REMEDY = "Check the connection to huggingface.co, or copy them into the folder that HF_HOME names."


def published_file(spec: EncoderSpec, name: str | None = None) -> Path:
    """The weights, or a file beside them. Asking the hub about a cached one would make an offline machine wait."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, name = f"timm/{spec.model}", name or WEIGHT_FILES[spec.family]
    with reading(f"the weights of {spec.model}", REMEDY):
        cached = try_to_load_from_cache(repository, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))


def fetch(spec: EncoderSpec) -> None:
    """Download all that the encoder needs, so that a job can run it offline."""
    published_file(spec)
    if spec.family == "clip":
        published_file(spec, "tokenizer.json")
