"""Caching maps and links, against caching a feature for every point as the paper does."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.scene import Room
from benchmarks.timing import Result, checked_error, compare, seconds
from pipeline.devices import Backend
from pipeline.lifting.projection import link_points
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.records import Array, Camera, PatchMaps, View
from pipeline.settings.schema import ProjectionSettings
from pipeline.store.arrays import write_arrays
from pipeline.store.artifacts import save

SETTINGS = ProjectionSettings()
PAPER_MB, PAPER_POINTS = 122.0, 150_000


def projection(room: Room, _: Backend) -> Result:
    """From points, views and maps in memory to the cache entry on disk."""
    xyz, views, maps = room.scan.xyz, room.views, torch.as_tensor(room.sample.maps)

    def expanded() -> Tensor:
        return lift_points(maps, DeviceLinks.of(link_points(xyz, views, SETTINGS, torch.get_num_threads()), "cpu"))

    # A point within rounding of the tolerance can fall either way.
    error = checked_error([expanded()], [dense_pooling(xyz, views, maps)], 5e-3)
    with tempfile.TemporaryDirectory() as folder:
        entry = Path(folder, "entry.zip")
        ours = seconds(lambda: save(entry, link_points(xyz, views, SETTINGS, torch.get_num_threads()), {}))
        baseline = seconds(
            lambda: write_arrays(entry, {"features": dense_pooling(xyz, views, maps).half().numpy()}, {}), 3
        )
    return compare(ours, baseline, ratio_expanded=baseline / seconds(expanded), error=error)


def cache_size(room: Room, _: Backend) -> Result:
    """Maps and links for 150,000 points and 32 ViT-L/14 views. The paper's figure leaves out the images too."""
    xyz = room.scan.xyz[np.linspace(0, len(room.scan.xyz) - 1, PAPER_POINTS).astype(int)]
    records = {
        "maps": PatchMaps(room.sample.maps),
        "links": link_points(xyz, room.views, SETTINGS),
        "views": room.views,
    }
    sizes = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, record in records.items():
            save(Path(folder, name), record, {})
            sizes[f"{name}_mb"] = Path(folder, name).stat().st_size / 1e6
    return compare(sizes["maps_mb"] + sizes["links_mb"], PAPER_MB, "MB", **sizes)


def dense_pooling(xyz: Array, views: list[View], maps: Tensor) -> Tensor:
    """The baseline: for each view, sample a feature for each visible point and add it to that point's sum."""
    points = torch.as_tensor(xyz)
    sums, counts = torch.zeros(len(xyz), maps.shape[3]), torch.zeros(len(xyz), 1)
    for view, features in zip(views, maps, strict=True):
        transform = torch.as_tensor(np.linalg.inv(view.pose)).float()
        local = points @ transform[:3, :3].T + transform[:3, 3]
        on_depth, on_colour = _grid(local, view.depth_camera), _grid(local, view.color_camera)
        measured = _sample(torch.as_tensor(view.depth / np.float32(1000))[None], on_depth, "nearest", "zeros")[:, 0]
        visible = (local[:, 2] > 0) & (measured > 0) & ((local[:, 2] - measured).abs() < SETTINGS.depth_tolerance)
        seen = (visible & (on_colour.abs() < 1).all(1)).nonzero()[:, 0]
        sums[seen] += _sample(features.float().permute(2, 0, 1), on_colour[seen], "bilinear", "border")
        counts[seen] += 1
    return sums.div_(counts.clamp(min=1))


def _grid(local: Tensor, camera: Camera) -> Tensor:
    pixels = local[:, :2] / local[:, 2:] * torch.tensor([camera.fx, camera.fy]) + torch.tensor([camera.cx, camera.cy])
    return (2 * pixels + 1) / torch.tensor([camera.width, camera.height]) - 1


def _sample(image: Tensor, grid: Tensor, mode: str, padding: str) -> Tensor:
    return F.grid_sample(image[None], grid[None, None], mode, padding, align_corners=False)[0, :, 0].T
