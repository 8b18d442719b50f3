"""Linking points to the pixels that see them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipeline.errors import InputError
from pipeline.geometry.compiled import compiled
from pipeline.lifting.visibility import sight
from pipeline.records import UV_STEPS, Array, Links, View
from pipeline.settings.schema import ProjectionSettings

MIN_AGREEMENT = 0.3  # aligned captures give about 0.9; see `link_points`


def link_points(xyz: Array, views: Sequence[View], settings: ProjectionSettings, threads: int = 1) -> Links:
    """Raises if the depth maps contradict the points: most points that nothing hides must lie on the seen surface."""
    with ThreadPoolExecutor(threads) as pool:
        sightings = list(pool.map(lambda view: sight(xyz, view, settings.depth_tolerance), views))
    agreeing, unhidden = np.sum([tally for *_, tally in sightings], 0)
    if agreeing <= MIN_AGREEMENT * unhidden:
        raise InputError(
            f"The frames do not line up with the scan: {agreeing / max(unhidden, 1):.0%} of the points in view agree "
            "with the depth maps. Check that depth is in millimetres, the scan in metres, and each pose "
            "camera-to-world with OpenCV axes in the scan's own frame."
        )
    count = np.zeros(len(xyz), np.uint16)
    for seen, *_ in sightings:
        count[seen] += 1
    next_link = np.cumsum(count, dtype=np.int64) - count
    links = Links(count, np.empty(count.sum(), np.uint16), np.empty((count.sum(), 2), np.uint16))
    for view, (seen, uv, _) in enumerate(sightings):
        _file_by_point(seen, uv, view, next_link, links.view, links.uv)
    return _most_central(links, views) if settings.pooling == "central" else links


def _most_central(links: Links, views: Sequence[View]) -> Links:
    sizes = np.array([(view.color_camera.width, view.color_camera.height) for view in views])
    off_centre = np.square((links.uv / UV_STEPS - 0.5) * sizes[links.view]).sum(1)
    order = np.lexsort((off_centre, np.repeat(np.arange(len(links.count)), links.count)))
    best = order[(np.cumsum(links.count, dtype=np.int64) - links.count)[links.count > 0]]
    return Links(links.count.clip(max=1), links.view[best], links.uv[best])


@compiled
def _file_by_point(seen: Array, uv: Array, view: int, next_link: Array, all_views: Array, all_uv: Array) -> None:
    """One view's step of a counting sort."""
    for index, point in enumerate(seen):
        link = next_link[point]
        all_views[link], all_uv[link, 0], all_uv[link, 1] = view, uv[index, 0], uv[index, 1]
        next_link[point] += 1
