"""The room that everything is measured on: the real kitchen where it is at hand, else a generated one."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from pipeline.datasets.synthetic.rooms import generate_room, walk_through
from pipeline.lifting.projection import link_points
from pipeline.lifting.recorded import select_recorded
from pipeline.records import Array
from pipeline.records.samples import Sample
from pipeline.records.scans import Scan
from pipeline.records.views import Frame, View
from pipeline.settings.preparation import ProjectionSettings, ViewSettings

VOXEL_SIZE = 0.02
GENERATED_VOXELS = 100_000
MAP_SHAPE = (24, 24, 1024)  # ViT-L/14 at 336 pixels


@dataclass(frozen=True)
class Room:
    name: str
    scan: Scan
    frames: list[Frame]
    label: Array
    instance: Array
    mesh: Scan  # the whole of it, with faces

    @cached_property
    def views(self) -> list[View]:
        return select_recorded(self.scan, self.frames, ViewSettings()).views

    @cached_property
    def sample(self) -> Sample:
        """The whole room. Its patch maps are random, with ViT-L/14's shape: time and size do not depend on values."""
        xyz = self.scan.xyz
        maps = torch.nn.functional.normalize(torch.randn(len(self.views), *MAP_SHAPE), dim=3).half().numpy()
        links = link_points(xyz, self.views, ProjectionSettings())
        return Sample(
            xyz=xyz,
            rgb=self.scan.rgb.astype(np.float32) / 255,
            normal=np.zeros_like(xyz),
            links=links,
            maps=maps,
            label=self.label,
            instance=self.instance,
            offset=xyz.mean(0) - xyz,
        )

    def __str__(self) -> str:
        voxels = len(np.unique(_cells(self.scan.xyz), axis=0))
        return f"{self.name}: {len(self.scan.xyz):,} points, {voxels:,} voxels, {len(self.views)} views"


def load_room() -> Room:
    folder = os.environ.get("SCENELIFT_TEST_DATA")
    return _kitchen(Path(folder) / "kitchen-capture") if folder else _generated()


def _kitchen(folder: Path) -> Room:
    from pipeline.datasets.captures.frame_folder import read_frame_folder
    from pipeline.datasets.scans.ply import read_ply

    label = np.loadtxt(folder / "labels.txt", dtype=np.int32)
    scan = read_ply(folder / "mesh.ply").as_stored()
    return Room("real kitchen", scan, read_frame_folder(folder / "frames"), label, label + 1, scan)


def _generated() -> Room:
    scan, truth = generate_room(0, spacing=0.016)
    cells = _cells(scan.xyz)
    inside = cells[:, 0] <= np.unique(cells, axis=0)[GENERATED_VOXELS, 0]
    part = Scan(scan.xyz[inside], scan.rgb[inside])
    return Room("synthetic room", part, walk_through(scan), truth.label[inside], truth.instance[inside], scan)


def _cells(xyz: Array) -> Array:
    return ((xyz - xyz.min(0)) / VOXEL_SIZE).astype(np.int32)
