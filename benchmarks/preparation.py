"""Caching maps and links, against caching a feature for every point as the paper does."""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.encoding import SPEC, random_model
from benchmarks.scene import MAP_SHAPE, Room
from benchmarks.timing import Result, checked_error, compare, race, seconds, with_rate
from pipeline.datasets.captures.sens import read_sens
from pipeline.devices import Backend
from pipeline.lifting.alignment import Aligner
from pipeline.lifting.encoders import Encoder
from pipeline.lifting.projection import link_points
from pipeline.lifting.recorded import select_recorded
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.records import Array
from pipeline.records.views import Camera, PatchMaps, View
from pipeline.settings.datasets import FrameSettings
from pipeline.settings.preparation import ProjectionSettings, ViewSettings
from pipeline.store.arrays import write_arrays
from pipeline.store.artifacts import save
from tests.support.files import write_sens

SETTINGS = ProjectionSettings()
BASELINE_BATCH = 4  # images
IMAGE_OPERATIONS = 24 * 577 * (24 * 1024**2 + 4 * 577 * 1024)  # of ViT-L/14: 24 layers, 577 tokens, 1,024 channels
PAPER_POINTS = 150_000
PAPER_MB = 122.0  # of cache for a scene of that many points


def prepare(room: Room, backend: Backend) -> Result:
    """One scene from its .sens to the cache, with ViT-L/14. Each form runs once, after a warm-up on one image."""
    model = random_model()
    features = {}
    with tempfile.TemporaryDirectory() as folder:
        recording = write_sens(Path(folder, "scene.sens"), [frame.load() for frame in room.frames])

        def ours(each: Backend) -> float:
            encoder = Encoder(SPEC, each, model.state_dict())
            elapsed, features["ours"] = _prepare_maps_and_links(room, recording, encoder)
            return elapsed

        def baseline(each: Backend) -> float:
            elapsed, features[each.dtype] = _prepare_point_features(room, recording, model.visual, each)
            return elapsed

        result = race(ours, baseline, backend)
    result["error"] = checked_error([features["ours"]], [features[torch.float32].float()], 0.05)
    return with_rate(result, IMAGE_OPERATIONS * len(room.views), backend)


def _prepare_maps_and_links(room: Room, recording: Path, encoder: Encoder) -> tuple[float, Tensor]:
    """The seconds that it takes, and the feature that each point then gets."""
    encoder.encode([room.views[0].image])
    Aligner(room.mesh, room.frames, FrameSettings()).placed()

    start = time.perf_counter()
    frames = Aligner(room.mesh, read_sens(recording), FrameSettings()).placed()
    views = select_recorded(room.mesh, frames, ViewSettings()).views
    maps = encoder.encode([view.image for view in views])
    links = link_points(room.scan.xyz, views, SETTINGS, torch.get_num_threads())
    for name, record in ("views", views), ("maps", maps), ("links", links):
        save(recording.with_name(name), record, {})
    elapsed = time.perf_counter() - start
    return elapsed, lift_points(torch.as_tensor(maps.features), DeviceLinks.of(links, "cpu"), torch.float16)


@torch.inference_mode()
def _prepare_point_features(room: Room, recording: Path, tower: nn.Module, backend: Backend) -> tuple[float, Tensor]:
    """The same for the baseline, with open_clip's tower and preprocessing as they come."""
    transform = open_clip.image_transform(tower.image_size, is_train=False, resize_mode="squash")
    tower.to(backend.device).output_tokens = True

    def encode(views: list[View]) -> Tensor:
        pixels = torch.stack([transform(Image.open(io.BytesIO(view.image))) for view in views])
        with backend.autocast():
            tokens = tower(pixels.to(backend.device))[1]
        return F.normalize(tokens.float(), dim=2).unflatten(1, MAP_SHAPE[:2]).cpu()

    encode(room.views[:1])

    start = time.perf_counter()
    frames = read_sens(recording)
    chosen = np.linspace(0, len(frames) - 1, ViewSettings.count).round().astype(int)
    views = [frames[index].load() for index in chosen]
    maps = torch.cat([encode(views[first : first + BASELINE_BATCH]) for first in range(0, len(views), BASELINE_BATCH)])
    features = dense_pooling(room.scan.xyz, views, maps).half()
    write_arrays(recording.with_name("features"), {"features": features.numpy()}, {})
    return time.perf_counter() - start, features


def projection(room: Room, _: Backend) -> Result:
    """From points, views and maps in memory to the cache entry on disk."""
    xyz = room.scan.xyz
    views = room.views
    maps = torch.as_tensor(room.sample.maps)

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
    sums = torch.zeros(len(xyz), maps.shape[3])
    counts = torch.zeros(len(xyz), 1)
    for view, features in zip(views, maps, strict=True):
        transform = torch.as_tensor(np.linalg.inv(view.pose)).float()
        local = points @ transform[:3, :3].T + transform[:3, 3]
        on_depth = _grid(local, view.depth_camera)
        on_colour = _grid(local, view.color_camera)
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
