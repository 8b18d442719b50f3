"""Labelling one scan, by words or with a trained model."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pipeline.api.inputs import read_inputs, scene_settings
from pipeline.api.result_folder import picturing_misalignment, require_free
from pipeline.api.results import Segmentation
from pipeline.datasets.class_names import class_names
from pipeline.errors import InputError
from pipeline.lifting.catalogue import text_encoder_named
from pipeline.progress import collected_warnings
from pipeline.settings.compute import ComputeSettings
from pipeline.settings.datasets import FrameSettings
from pipeline.settings.validation import validated

StrPath = str | PathLike[str]


def segment(
    scan: StrPath | object | None = None,
    *,
    out: StrPath,
    frames: StrPath | None = None,
    labels: StrPath | Sequence[str] | None = None,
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

    `scan` is a path, or a mesh or cloud of Open3D or trimesh. Without it, the RGB-D `frames` are fused into a mesh.
    Name either `labels` (a list, one string with commas, or a file) or a trained `model` folder. With a model,
    `searchable=False` saves encoding the views for `query`.
    """
    if (labels is None) == (model is None):
        raise InputError('Name either --labels "wall,chair" or --model results/NAME/model.')
    names = [] if labels is None else class_names(labels)
    text_encoder_named(encoder, "--encoder")
    settings = scene_settings(units, up, poses, depth_scale, min_agreement)
    compute = validated(ComputeSettings, {"device": device}, "")
    folder = Path(out)
    require_free(folder, _paths(scan, labels))

    from pipeline.api.labelling import Labeller  # torch is slow to import, so a slip is caught first

    with collected_warnings() as warnings, picturing_misalignment(folder):
        labeller = Labeller(names, encoder, None if model is None else Path(model), compute)
        scan = Path(scan) if isinstance(scan, str | PathLike) else scan
        inputs = read_inputs(scan, None if frames is None else Path(frames), settings)
        labelled = labeller.label(inputs, searchable)
    return labelled.write(folder, list(dict.fromkeys(warnings)), _paths(scan, frames, model))


def _paths(*arguments: object) -> list[Path]:
    return [Path(each) for each in arguments if isinstance(each, str | PathLike)]
