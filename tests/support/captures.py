"""Captures as COLMAP and nerfstudio write them, with what `write_photos` leaves out."""

import numpy as np

from pipeline.datasets.captures.layouts import require_capture
from pipeline.lifting.alignment import Aligner
from pipeline.lifting.recorded import select_recorded
from pipeline.settings.datasets import FrameSettings
from pipeline.settings.preparation import ViewSettings
from support.files import write, write_colmap


def intrinsic_keys(camera):
    focal_lengths = {"fl_x": camera.fx, "fl_y": camera.fy}
    return focal_lengths | {"cx": camera.cx + 0.5, "cy": camera.cy + 0.5, "w": camera.width, "h": camera.height}


def write_transforms(folder, views, shared=None, own=lambda number: {}, name="transforms.json", photos="images"):
    """`shared` are the keys of the whole file, and `own` gives those of a frame."""
    frames = []
    for number, view in enumerate(views):
        write(folder / photos / f"{number}.jpg", view.image)
        matrix = (view.pose * (1, -1, -1, 1)).tolist()
        frames.append({"file_path": f"{photos}/{number}.jpg", "transform_matrix": matrix} | own(number))
    keys = intrinsic_keys(views[0].color_camera) if shared is None else shared
    return write(folder / name, keys | {"frames": frames})


def write_model(project, name, views, world=None):
    """One of a COLMAP project's models, with its poses moved by `world`."""
    for view in views:
        write(project / "images" / f"{view.name}.jpg", view.image)
    poses = {f"{view.name}.jpg": (np.eye(4) if world is None else world) @ view.pose for view in views}
    write_colmap(project / name, "PINHOLE", views[0].color_camera, poses)


def selected_views(scan, folder, **settings):
    placed = Aligner(scan, require_capture(folder).frames(), FrameSettings(**settings)).placed()
    return select_recorded(scan, placed, ViewSettings()).views
