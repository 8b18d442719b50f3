"""Views as maps of features that words can be compared with."""

from collections.abc import Sequence

import numpy as np

from pipeline.lifting.encoders import Encoder
from pipeline.lifting.images import resized_pixels
from pipeline.progress import progress
from pipeline.records.views import PatchMaps, View


def text_maps(views: Sequence[View], encoder: Encoder, patches: int) -> PatchMaps:
    """Phones store portrait photos on their side, so each image is turned upright for CLIP, and its map turned back."""
    camera, maps = views[0].color_camera, []
    columns = round(np.sqrt(patches * camera.width / camera.height))
    size = columns * encoder.net.patch, round(patches / columns) * encoder.net.patch
    for view in progress(views, "Encoding"):
        right, down, _ = view.pose[2, :3]  # of the world's up, in the camera's axes
        turns = round(np.arctan2(right, -down) / (np.pi / 2)) if np.hypot(right, down) > 0.3 else 0
        pixels = np.rot90(resized_pixels(view.image, size), turns).copy()
        maps.append(np.rot90(encoder.maps(pixels[None], encoder.net.text_aligned)[0], -turns))
    return PatchMaps(np.stack(maps))
