"""ViT-L/14 at 336 pixels under random weights, since time does not depend on their values."""

import open_clip
import torch

from benchmarks.scene import Room
from benchmarks.timing import Result, seconds
from pipeline.devices import Backend
from pipeline.lifting.alignment import Aligner
from pipeline.lifting.catalogue import ENCODERS
from pipeline.lifting.encoders import Encoder
from pipeline.lifting.projection import link_points
from pipeline.lifting.recorded import select_recorded
from pipeline.records.views import Frame
from pipeline.settings.datasets import FrameSettings
from pipeline.settings.preparation import ProjectionSettings, ViewSettings

SPEC = ENCODERS["clip-l14-336"]


def random_model() -> open_clip.CLIP:
    return open_clip.CLIP(**open_clip.get_model_config(SPEC.architecture)).eval()


def prepare_in_memory(room: Room, backend: Backend) -> Result:
    """Checking the alignment, decoding the images, encoding and linking, without the files: a bare box has no zarr."""
    encoder = Encoder(SPEC, backend, random_model().state_dict())
    frames = [Frame(view.name, view.pose, lambda view=view: view) for view in room.views]

    def prepare() -> None:
        views = select_recorded(room.mesh, Aligner(room.mesh, frames, FrameSettings()).placed(), ViewSettings()).views
        encoder.encode([view.image for view in views])
        link_points(room.scan.xyz, views, ProjectionSettings(), torch.get_num_threads())

    return {"ours": seconds(prepare, 1), "unit": "s"}
