"""Lifting on the CPU. A voxel's points fall on the same few patches, so weights are merged before any row is read."""

import numpy as np
from numba import prange
from torch import Tensor

from pipeline.ops.cpu.lanes import LANES, kernel, load, raw, splat, store
from pipeline.records import Array
from pipeline.records.views import UV_STEPS

CHUNKS = 16  # of the groups, each with its own scratch arrays
CHANNEL_TILE = 4 * LANES  # summed at once, in registers; the number of channels must be a multiple of it


def lift(*tensors: Tensor) -> None:
    _lift(*map(raw, tensors))


@kernel
def _lift(maps: Array, link_start: Array, view: Array, uv: Array, members: Array, start: Array, out: Array) -> None:
    views, rows, columns, channels = maps.shape
    for chunk in prange(CHUNKS):
        weights = np.zeros(views * rows * columns, np.float32)
        touched = np.empty(len(weights) + 1, np.int64)
        for group in range(chunk * len(out) // CHUNKS, (chunk + 1) * len(out) // CHUNKS):
            count = 0  # of the patches touched
            seen = 0  # of the group's points
            for point in members[start[group] : start[group + 1]]:
                links = link_start[point + 1] - link_start[point]
                seen += links > 0
                for link in range(link_start[point], link_start[point + 1]):
                    x = min(max(uv[link, 0] * (columns / UV_STEPS) - 0.5, 0.0), columns - 1.0)
                    y = min(max(uv[link, 1] * (rows / UV_STEPS) - 0.5, 0.0), rows - 1.0)
                    for row in range(int(y), min(int(y) + 2, rows)):
                        for column in range(int(x), min(int(x) + 2, columns)):
                            patch = (view[link] * rows + row) * columns + column
                            weight = np.float32((1 - abs(x - column)) * (1 - abs(y - row)) / links)
                            touched[count] = patch
                            count += (weights[patch] == 0) & (weight > 0)
                            weights[patch] += weight

            share = splat(1 / max(seen, 1))
            for channel in range(0, channels, CHANNEL_TILE):
                a = b = c = d = splat(0.0)
                for index in range(count):
                    patch = touched[index]
                    factor = splat(weights[np.uint64(patch)])
                    at = patch * channels + channel
                    a = a + factor * load(maps, at)
                    b = b + factor * load(maps, at + LANES)
                    c = c + factor * load(maps, at + 2 * LANES)
                    d = d + factor * load(maps, at + 3 * LANES)
                at = group * channels + channel
                store(out, at, a * share)
                store(out, at + LANES, b * share)
                store(out, at + 2 * LANES, c * share)
                store(out, at + 3 * LANES, d * share)
            for index in range(count):
                weights[touched[index]] = 0
