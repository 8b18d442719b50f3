"""A prepared scene in memory, from which training and prediction both cut their samples."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.lifting.images import resized_pixels
from pipeline.models.probe import Probe
from pipeline.records import Array
from pipeline.records.labels import Truth
from pipeline.records.samples import Sample
from pipeline.records.scans import Blocks, Normals, Points
from pipeline.records.views import UV_STEPS, Links, PatchMaps, View
from pipeline.store.arrays import map_array
from pipeline.store.artifacts import load, load_views

KINDS = {"points": Points, "normals": Normals, "links": Links, "blocks": Blocks, "maps": PatchMaps, "truth": Truth}
IMAGE_SIZE = (640, 480)  # pixels; every image is brought to it, so that a patch spans a like angle on any camera
FLOOR_QUANTILE = 0.01  # of the points' heights, which is taken as height 0

ScenePaths = Mapping[str, Path]  # a scene's artifacts, by kind


class Scene:
    def __init__(
        self,
        points: Points,
        normals: Normals,
        links: Links,
        blocks: Blocks,
        maps: PatchMaps | None = None,
        views: Sequence[View] = (),
        truth: Truth | None = None,
        patch_size: int | None = None,
    ) -> None:
        """`patch_size` is the side of each point's image patch, if one is wanted."""
        floor = np.quantile(points.xyz[:, 2], FLOOR_QUANTILE)
        self.points = points
        self.xyz = points.xyz - np.array([0, 0, floor], np.float32)
        self.normal = normals.direction
        self.links = links
        self.link_start = links.first
        self.blocks = blocks
        self.maps = maps.features if maps else None
        self.logits: Array | None = None
        self.patch_size = patch_size
        self.images = _padded_images(views, patch_size) if patch_size else None
        self.truth = truth
        self.targets = _targets(truth, points.vertex, self.xyz) if truth else {}

    @staticmethod
    def load(paths: ScenePaths, patch_size: int | None = None, is_checked: bool = False) -> "Scene":
        """If the files have passed their checksums, a view's map is read only when a sample uses it."""

        def record(kind: str) -> Any:
            if kind == "maps" and is_checked:
                return PatchMaps(map_array(paths[kind], "features"))
            return load(paths[kind], KINDS[kind])

        records = {kind: record(kind) for kind in KINDS if kind in paths}
        return Scene(**records, views=load_views(paths["views"]) if patch_size else (), patch_size=patch_size)

    @property
    def nbytes(self) -> int:
        parts = [self, self.points, self.blocks, self.links, *([self.truth] if self.truth else [])]
        arrays = [*(value for part in parts for value in vars(part).values()), *self.targets.values()]
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    def read_by(self, probe: Probe | None) -> "Scene":
        """With the probe's reading in place of the maps, which are several times as large."""
        if probe is None:
            return self
        assert self.maps is not None
        scene = copy(self)
        scene.maps, scene.logits = probe.read(self.maps)
        return scene

    def sample(self, members: Array) -> Sample:
        links = self.links.at(members, self.link_start)
        return Sample(
            xyz=self.xyz.take(members, 0),
            rgb=self.points.rgb.take(members, 0).astype(np.float32) / 255,
            normal=self.normal.take(members, 0).astype(np.float32),
            links=links,
            maps=self.maps,
            logits=self.logits,
            patches=self._cut_patches(links),
            **{name: values.take(members, 0) for name, values in self.targets.items()},
        )

    def _cut_patches(self, links: Links) -> Array | None:
        """Around each seen point's first link, and black for the unseen."""
        if self.images is None or self.patch_size is None:
            return None
        seen = links.count > 0
        link = links.first[seen]
        column, row = (links.uv[link] / (UV_STEPS + 1) * IMAGE_SIZE).astype(int).T
        shape = self.patch_size, self.patch_size, 3
        patches = np.zeros((len(seen), *shape), np.uint8)
        patches[seen] = sliding_window_view(self.images, shape, (1, 2, 3))[links.view[link], row, column, 0]
        return patches


def _padded_images(views: Sequence[View], patch_size: int) -> Array:
    images = np.stack([resized_pixels(view.image, IMAGE_SIZE) for view in views])
    margin = (patch_size // 2, patch_size // 2)
    return np.pad(images, ((0, 0), margin, margin, (0, 0)), "edge")


def _targets(truth: Truth, vertex: Array, xyz: Array) -> dict[str, Array]:
    """Centres come from whole objects, so that a crop of one points to the same place."""
    instance = truth.instance[vertex]
    centres = np.stack([np.bincount(instance, axis) for axis in xyz.T], 1) / np.bincount(instance).clip(1)[:, None]
    return {"label": truth.label[vertex], "instance": instance, "offset": (centres[instance] - xyz).astype(np.float32)}
