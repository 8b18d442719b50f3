"""Linking points to the pixels that see them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipeline.geometry.compiled import compiled
from pipeline.lifting.images import open_image
from pipeline.lifting.visibility import sight
from pipeline.records import Array
from pipeline.records.views import UV_STEPS, Links, View
from pipeline.settings.preparation import ProjectionSettings

COLOUR_SIZE = (640, 480)  # pixels; enough to colour points, and quick to decode


def link_points(xyz: Array, views: Sequence[View], settings: ProjectionSettings, threads: int = 1) -> Links:
    xyz = np.asfortranarray(xyz)
    with ThreadPoolExecutor(threads) as pool:
        sightings = list(pool.map(lambda view: sight(xyz, view, settings.depth_tolerance), views))

    count = np.zeros(len(xyz), np.uint16)
    for seen, _ in sightings:
        _tally(seen, count)
    total = sum(len(seen) for seen, _ in sightings)
    links = Links(count, np.empty(total, np.uint16), np.empty((total, 2), np.uint16))
    next_link = links.first
    for view, (seen, uv) in enumerate(sightings):
        _file_by_point(seen, uv, view, next_link, links.view, links.uv)
    return _most_central(links, views) if settings.pooling == "central" else links


def colours_seen(unseen: Array, views: Sequence[View], links: Links) -> Array:
    """Each point's mean colour in the views that see it, or else its row of `unseen`."""
    point = np.repeat(np.arange(len(unseen)), links.count)
    sums = np.zeros(unseen.shape)
    for index, view in enumerate(views):
        image = np.asarray(open_image(view.image, COLOUR_SIZE))
        own = links.view == index
        column, row = (links.uv[own] / (UV_STEPS + 1) * image.shape[1::-1]).astype(int).T
        sums[point[own]] += image[row, column]
    return np.where(links.count[:, None] > 0, sums / links.count[:, None].clip(1), unseen).astype(np.uint8)


def _most_central(links: Links, views: Sequence[View]) -> Links:
    """Each point keeps the one link that lies nearest the middle of its image."""
    sizes = np.array([(view.color_camera.width, view.color_camera.height) for view in views])
    off_centre = np.square((links.uv / UV_STEPS - 0.5) * sizes[links.view]).sum(1)
    order = np.lexsort((off_centre, np.repeat(np.arange(len(links.count)), links.count)))
    best = order[links.first[links.count > 0]]
    return Links(links.count.clip(max=1), links.view[best], links.uv[best])


@compiled
def _tally(seen: Array, count: Array) -> None:
    for point in seen:
        count[np.uint32(point)] += 1


@compiled
def _file_by_point(seen: Array, uv: Array, view: int, next_link: Array, all_views: Array, all_uv: Array) -> None:
    """One view's step of a counting sort."""
    for index in range(len(seen)):
        point = np.uint32(seen[index])
        link = np.uint64(next_link[point])
        all_views[link] = view
        all_uv[link, 0], all_uv[link, 1] = uv[index, 0], uv[index, 1]
        next_link[point] += 1
