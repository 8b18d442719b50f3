"""Samples made from several scenes: two rooms in one place (Mix3D), and objects set down among others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.geometry.sampling import one_per_cell
from pipeline.records import Array
from pipeline.records.samples import Sample
from pipeline.records.views import Links

HEADROOM = 2.0  # metres; what is higher is a ceiling, and carries nothing
HUNG = 0.5  # metres; an object from higher up keeps its height
CLUSTER_CHANCE = 0.5  # that an object's neighbour is drawn among those pasted before, and not only from the room
PLACES = 48  # tried around a neighbour
REACH = 12  # voxels from that neighbour, beyond the pasted object's own width
LEVEL = 1.5  # voxels within which a surface carries an object
SUPPORT = 0.45  # the share of its footprint that must be carried
WIDEST = 1000  # voxels from the middle, so that a stray point costs no memory


def overlaid(samples: Sequence[Sample]) -> Sample:
    """One sample, whose objects are numbered through and whose maps are those of the views that it uses."""
    columns = {name: np.concatenate([each.columns[name] for each in samples]) for name in samples[0].columns}
    columns["instance"] = _numbered_through(samples)
    parts = [each.with_used_views() for each in samples]
    maps = _end_to_end([each.maps for each in parts])
    logits = _end_to_end([each.logits for each in parts])
    return Sample(**columns, links=_joined_links([each.links for each in parts]), maps=maps, logits=logits)


def _numbered_through(samples: Sequence[Sample]) -> Array:
    instances = []
    earlier = 0
    for each in samples:
        assert each.instance is not None
        instances.append(each.instance + earlier * (each.instance > 0))
        earlier += int(each.instance.max(initial=0))
    return np.concatenate(instances).astype(np.int32)


def _joined_links(parts: Sequence[Links]) -> Links:
    """With the views numbered through."""
    firsts = np.cumsum([0, *(int(each.view.max(initial=0)) + 1 for each in parts[:-1])])
    view = np.concatenate([first + each.view for each, first in zip(parts, firsts, strict=True)])
    count = np.concatenate([each.count for each in parts])
    return Links(count, view.astype(np.uint16), np.concatenate([each.uv for each in parts]))


def _end_to_end(maps: Sequence[Array | None]) -> Array | None:
    present = [each for each in maps if each is not None]
    return np.concatenate(present) if present else None


def pasted(sample: Sample, objects: Sequence[Sample], voxel_size: float, rng: np.random.Generator) -> Sample:
    """Each object drops onto the nearest level place around some other, and hides the surface that it lands on.

    So it ends up beside its neighbour or on top of it. One that finds no such place is left out.
    """
    assert sample.instance is not None
    heights = _HeightMap(sample.xyz, voxel_size)
    parts = [sample]
    is_shown = [np.ones(len(sample.xyz), bool)]
    neighbours = [sample.xyz[sample.instance > 0] if sample.instance.any() else sample.xyz]
    for each in objects:
        neighbour = rng.integers(len(neighbours)) if rng.random() < CLUSTER_CHANCE else 0
        if (shift := heights.landing(each.xyz, rng.choice(neighbours[neighbour]), rng)) is None:
            continue
        xyz = each.xyz + shift
        for part, flags in zip(parts, is_shown, strict=True):
            flags &= ~heights.hidden(part.xyz, xyz)
        parts.append(replace(each, xyz=xyz))
        is_shown.append(np.ones(len(xyz), bool))
        neighbours.append(xyz)
        heights.add(xyz)
    return overlaid(parts).at(np.flatnonzero(np.concatenate(is_shown)))


class _HeightMap:
    """The height of the top surface over a grid of voxel-sized cells. Its empty rim stands for all outside."""

    def __init__(self, xyz: Array, size: float) -> None:
        middle = xyz[:, :2].mean(0)
        low, high = np.clip([xyz[:, :2].min(0), xyz[:, :2].max(0)], middle - WIDEST * size, middle + WIDEST * size)
        self.size = size
        self.corner = low - 2 * size
        self.shape = ((high - self.corner) / size).astype(int) + 3
        self.top = np.full(self.shape.prod(), -np.inf, np.float32)
        self.add(xyz[xyz[:, 2] < HEADROOM])

    def add(self, xyz: Array) -> None:
        np.maximum.at(self.top, self._cells(xyz), xyz[:, 2])
        grid = self.top.reshape(self.shape)
        grid[[0, -1]] = grid[:, [0, -1]] = -np.inf

    def landing(self, xyz: Array, near: Array, rng: np.random.Generator) -> Array | None:
        """The shift that sets down an object which is centred on the upright axis."""
        footprint = xyz[one_per_cell(xyz[:, :2], self.size)[0], :2]
        distance = np.sort(rng.random(PLACES)) ** 2 * (2 * np.abs(footprint).max() + REACH * self.size)
        angle = rng.uniform(0, 2 * np.pi, PLACES)
        places = near[:2] + (distance * [np.cos(angle), np.sin(angle)]).T
        below = self.top[self._cells(places[:, None] + footprint)]
        rest = below.max(1)
        level = np.flatnonzero((below > rest[:, None] - LEVEL * self.size).mean(1) > SUPPORT)
        if not len(level):
            return None
        place = level[0]
        bottom = xyz[:, 2].min()
        lift = rest[place] - bottom
        return np.array([*places[place], max(lift, 0) if bottom > HUNG else lift], np.float32)

    def hidden(self, xyz: Array, cover: Array) -> Array:
        """Which points lie just under an object that has been set down."""
        is_covered = np.zeros(len(self.top), bool)
        is_covered[self._cells(cover)] = True
        return is_covered[self._cells(xyz)] & (np.abs(xyz[:, 2] - cover[:, 2].min()) < 2 * LEVEL * self.size)

    def _cells(self, xyz: Array) -> Array:
        x, y = (((xyz[..., i] - self.corner[i]) / self.size).astype(int).clip(0, self.shape[i] - 1) for i in (0, 1))
        return x * self.shape[1] + y
