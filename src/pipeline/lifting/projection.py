"""Linking points to the pixels that see them."""

from collections.abc import Sequence

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.compiled import compiled
from pipeline.lifting.visibility import sight
from pipeline.records import UV_STEPS, Array, Links, View
from pipeline.settings.schema import ProjectionSettings

MIN_AGREEMENT = 0.3  # aligned captures give about 0.9; see `link_points`


def link_points(xyz: Array, views: Sequence[View], settings: ProjectionSettings) -> Links:
    """Raises if the depth maps contradict the points: most points that nothing hides must lie on the seen surface."""
    sightings = [sight(xyz, view, settings.depth_tolerance) for view in views]
    agreeing, unhidden = np.sum([tally for *_, tally in sightings], 0)
    if agreeing <= MIN_AGREEMENT * unhidden:
        raise InputError(
            f"The frames do not line up with the scan: {agreeing / max(unhidden, 1):.0%} of the points in view agree "
            "with the depth maps. Check that depth is in millimetres, the scan in metres, and each pose "
            "camera-to-world with OpenCV axes in the scan's own frame."
        )
    point, uv = (np.concatenate([sighting[part] for sighting in sightings]) for part in (0, 1))
    view = np.repeat(np.arange(len(views), dtype=np.uint16), [len(seen) for seen, *_ in sightings])
    count = np.bincount(point, minlength=len(xyz))
    if settings.pooling == "central":
        order = np.lexsort((_off_centre(views, view, uv), point))[(np.cumsum(count) - count)[count > 0]]
        count = count.clip(max=1)
    else:
        order = _order_by_point(point, np.cumsum(count) - count)
    return Links(count.astype(np.uint16), view[order], uv.take(order, 0))


def _off_centre(views: Sequence[View], view: Array, uv: Array) -> Array:
    sizes = np.array([(each.color_camera.width, each.color_camera.height) for each in views])
    return np.square((uv / UV_STEPS - 0.5) * sizes[view]).sum(1)


@compiled
def _order_by_point(point: Array, start: Array) -> Array:
    """A counting sort. It uses up `start`."""
    order = np.empty(len(point), np.int64)
    for link in range(len(point)):
        order[start[point[link]]] = link
        start[point[link]] += 1
    return order
