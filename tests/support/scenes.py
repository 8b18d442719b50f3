"""A prepared scene on disk, made by the stages' own functions."""

import numpy as np

from pipeline.datasets.synthetic.furniture import CLASSES
from pipeline.geometry.blocks import make_blocks
from pipeline.geometry.normals import estimate_normals
from pipeline.geometry.sampling import sample_points
from pipeline.lifting.projection import link_points
from pipeline.records.labels import LabelSet
from pipeline.records.views import PatchMaps
from pipeline.settings.preparation import ProjectionSettings, SamplingSettings
from pipeline.store.artifacts import save

ROOM_LABELS = LabelSet("rooms", CLASSES, list(range(14)), [False, False, *[True] * 12])


def prepare(folder, scan, truth, views, blocks):
    points = sample_points(scan, SamplingSettings(), 0)
    records = {
        "scan": scan,
        "points": points,
        "truth": truth,
        "views": views,
        "normals": estimate_normals(scan, points, 8),
        "links": link_points(points.xyz, views, ProjectionSettings()),
        "blocks": make_blocks(points.xyz, blocks),
        "maps": PatchMaps(np.random.default_rng(0).normal(0, 0.2, (len(views), 3, 4, 32)).astype(np.float16)),
    }
    for kind, record in records.items():
        save(folder / f"{kind}.zip", record, {})
    return {kind: folder / f"{kind}.zip" for kind in records}
