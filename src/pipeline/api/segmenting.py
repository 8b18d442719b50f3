"""Labelling one scan, by words or with a trained model."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pipeline.api.inputs import Conventions, read_inputs
from pipeline.api.results import OVERLAY, Segmentation, require_free
from pipeline.datasets.class_names import class_names
from pipeline.errors import InputError
from pipeline.lifting.catalogue import text_encoder_named
from pipeline.progress import collected_warnings
from pipeline.settings.compute import ComputeSettings
from pipeline.settings.datasets import FrameSettings
from pipeline.settings.validation import validated

StrPath = str | PathLike[str]


def segment(
    scan: StrPath | None = None,
    *,
    out: StrPath,
    frames: StrPath | None = None,
    labels: str | Sequence[str] | None = None,
    encoder: str = "clip-b16",
    model: StrPath | None = None,
    searchable: bool = True,
    units: str | float = "auto",
    up: str = "auto",
    poses: str = FrameSettings.poses,
    depth_scale: float = FrameSettings.depth_scale,
    min_agreement: float = FrameSettings.min_agreement,
    device: str = "auto",
) -> Segmentation:
    """Give each vertex of `scan` a class and an object, and write the result into the folder `out`.

    Name either `labels` (a list, one string with commas, or a text file) or a trained `model` folder. Without `scan`,
    the RGB-D `frames` are fused into a mesh. With a model, `searchable=False` saves encoding the views for `query`.
    """
    if (labels is None) == (model is None):
        raise InputError('Name either --labels "wall,chair" or --model results/NAME/model.')
    names, folder = None if labels is None else class_names(labels), Path(out)
    spec = text_encoder_named(encoder, "--encoder")
    conventions = Conventions.of(units, up, poses, depth_scale, min_agreement)
    compute = validated(ComputeSettings, {"device": device}, "")
    require_free(folder, [Path(each) for each in (scan, labels) if isinstance(each, str | PathLike)])

    from pipeline.api.labelling import Labeller, TrainedModel  # torch is slow to import, so a slip is caught first
    from pipeline.devices import choose_backend

    with collected_warnings() as notes:
        backend = choose_backend(compute.device)
        trained = None if model is None else TrainedModel(Path(model), backend)
        scan_path, frames_path = (None if each is None else Path(each) for each in (scan, frames))
        labeller = Labeller(
            read_inputs(scan_path, frames_path, conventions, folder / OVERLAY), conventions, folder, backend
        )
        labelled = (
            labeller.by_words(names or [], spec) if trained is None else labeller.by_model(trained, spec, searchable)
        )
    return labelled.write(folder, notes)
