"""ViT-L/14 at 336 pixels under random weights, since time does not depend on their values."""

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
WIDTH, DEPTH, PATCH, GRID, TEXT_WIDTH = 1024, 24, 14, 24, 768


def random_weights() -> dict[str, torch.Tensor]:
    """Under open_clip's names."""
    shapes = {"conv1.weight": (WIDTH, 3, PATCH, PATCH), "positional_embedding": (GRID**2 + 1, WIDTH)}
    shapes |= {"class_embedding": (WIDTH,), "proj": (WIDTH, TEXT_WIDTH)}
    norms = ["ln_pre", "ln_post"]
    for prefix in (f"transformer.resblocks.{index}." for index in range(DEPTH)):
        norms += [f"{prefix}ln_1", f"{prefix}ln_2"]
        for name, (outputs, inputs) in {
            "attn.in_proj_": (3, 1),
            "attn.out_proj.": (1, 1),
            "mlp.c_fc.": (4, 1),
            "mlp.c_proj.": (1, 4),
        }.items():
            shapes |= {
                f"{prefix}{name}weight": (outputs * WIDTH, inputs * WIDTH),
                f"{prefix}{name}bias": (outputs * WIDTH,),
            }
    weights = {name: 0.02 * torch.randn(shape) for name, shape in shapes.items()}
    weights |= {
        f"{name}.{part}": torch.full((WIDTH,), value)
        for name in norms
        for part, value in (("weight", 1.0), ("bias", 0.0))
    }
    return {f"visual.{name}": value for name, value in weights.items()}


def prepare_in_memory(room: Room, backend: Backend) -> Result:
    """Checking the alignment, decoding the images, encoding and linking, without the files: a bare box has no zarr."""
    encoder, threads = Encoder(SPEC, backend, random_weights()), torch.get_num_threads()
    frames = [Frame(view.name, view.pose, lambda view=view: view) for view in room.views]

    def prepare() -> None:
        views = select_recorded(room.mesh, Aligner(room.mesh, frames, FrameSettings()).placed(), ViewSettings()).views
        encoder.encode([view.image for view in views])
        link_points(room.scan.xyz, views, ProjectionSettings(), threads)

    return {"ours": seconds(prepare, 1), "unit": "s"}
