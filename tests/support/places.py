"""Generated scans, upright and in metres, with the things that users' files add around them."""

from functools import cache
from pathlib import Path

import numpy as np
import trimesh

from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.geometry.surface import sample_surface
from pipeline.records.scans import Scan


def scan_of(xyz, faces=()):
    return Scan(np.float32(xyz), np.full((len(xyz), 3), 90, np.uint8), np.int32(faces).reshape(-1, 3))


def file_of(scan, xyz=None, **promises):
    return ScanFile(Path("a.ply"), scan.xyz if xyz is None else xyz, scan.rgb, scan.faces, **promises)


def joined(*scans):
    starts = np.cumsum([0, *(len(scan.xyz) for scan in scans)], dtype=np.int32)
    faces = np.concatenate([scan.faces + start for scan, start in zip(scans, starts, strict=False)])
    return Scan(np.concatenate([scan.xyz for scan in scans]), np.concatenate([scan.rgb for scan in scans]), faces)


def moved(scan, offset):
    return Scan(np.float32(scan.xyz + offset), scan.rgb, scan.faces)


def as_cloud(scan, spacing=None):
    return (
        Scan(scan.xyz, scan.rgb)
        if spacing is None
        else Scan(*sample_surface(scan, spacing, np.random.default_rng(0))[:2])
    )


def box(low, high):
    mesh = trimesh.creation.box(bounds=[low, high])
    return scan_of(mesh.vertices, mesh.faces)


def dome(radius):
    mesh = trimesh.creation.icosphere(3, radius)
    return scan_of(mesh.vertices, mesh.faces)


def ground(width, steps=1, height=0.0):
    """A level square about the origin, of `steps` quads each way."""
    x, y = np.mgrid[-width / 2 : width / 2 : (steps + 1) * 1j, -width / 2 : width / 2 : (steps + 1) * 1j]
    first = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    faces = first + np.array([0, steps + 1, steps + 2, 0, steps + 2, 1])
    return scan_of(np.stack([x.ravel(), y.ravel(), np.full(x.size, height)], 1), faces)


@cache
def furnished(seed=7):
    return generate_room(seed, spacing=0.1)[0]


def house(storeys):
    return joined(*(moved(furnished(), (0, 0, 2.8 * storey)) for storey in range(storeys)))


def hall(length, width, height):
    """With a row of tables."""
    tables = (box((x, width / 2, 0), (x + 1.6, width / 2 + 0.8, 0.75)) for x in np.arange(2, length - 3, 3))
    return joined(box((0, 0, 0), (length, width, height)), *tables)


def stairwell():
    """Two flights and two landings."""
    first = (
        box((0, 1.5 + 0.28 * step, 0.167 * step), (1.2, 1.78 + 0.28 * step, 0.167 * (step + 1))) for step in range(9)
    )
    first = joined(*first, box((0, 4, 1.35), (2.6, 5.5, 1.5)))
    second = scan_of(first.xyz * (-1, -1, 1) + (2.6, 5.5, 1.5), first.faces)
    return joined(box((0, 0, 0), (2.6, 5.5, 5.2)), first, second)


def tabletop():
    things = box((-0.2, -0.1, 0), (0, 0.05, 0.2)), box((0.1, 0.1, 0), (0.3, 0.2, 0.08))
    return as_cloud(joined(ground(1.1), *things), 0.015)


def attic():
    """A room under a roof that slopes both ways."""
    xyz = as_cloud(furnished()).xyz
    width = xyz[:, 0].max()
    x, y = np.random.default_rng(0).uniform(0, xyz.max(0)[:2], (2500, 2)).T
    roof = np.stack([x, y, 3 - np.abs(x - width / 2)], 1)
    return scan_of(np.concatenate([xyz[xyz[:, 2] < 3 - np.abs(xyz[:, 0] - width / 2)], roof]))
