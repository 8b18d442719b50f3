"""A scene from above, in colour, truth and prediction."""

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Patch

from pipeline.records import NO_LABEL, Array, LabelSet, Points, Prediction, Truth
from pipeline.report.pages import embedded, new_figure

MAX_POINTS = 60_000
ROOF_HEIGHT = 1.9  # metres above the floor; what is higher would hide the room
TURN, TILT = np.radians(20), np.radians(25)
PALETTE = np.concatenate(
    [np.array(colormaps[name](range(20)))[np.r_[0:20:2, 1:20:2], :3] for name in ("tab20", "tab20b")]
)
NOTHING = (0.88, 0.88, 0.88)


def scene_picture(points: Points, truth: Truth, prediction: Prediction, labels: LabelSet) -> str:
    shown = np.flatnonzero(points.xyz[:, 2] < np.quantile(points.xyz[:, 2], 0.01) + ROOF_HEIGHT)
    shown = np.random.default_rng(0).permutation(shown)[:MAX_POINTS]
    x, y, z = points.xyz[shown].T
    across, along = x * np.cos(TURN) - y * np.sin(TURN), x * np.sin(TURN) + y * np.cos(TURN)
    order = np.argsort(z * np.cos(TILT) - along * np.sin(TILT))
    across, up, vertex = across[order], (along * np.cos(TILT) + z * np.sin(TILT))[order], points.vertex[shown[order]]

    true, predicted = truth.label[vertex], prediction.label[vertex]
    counts = np.bincount(np.concatenate([true[true != NO_LABEL], predicted]), minlength=len(labels.names))
    common = np.argsort(-counts, kind="stable")
    rank = np.append(np.argsort(common), NO_LABEL)  # the commonest classes get the most distinct colours
    is_object = np.array([*(labels.has_objects or []), False])[true]
    panels = {
        "Colour": points.rgb[shown[order]] / 255,
        "True classes": _coloured(rank[true]),
        "Predicted classes": _coloured(rank[predicted]),
        "Errors": np.where(((true != predicted) & (true != NO_LABEL))[:, None], (0.85, 0.1, 0.1), NOTHING),
        "True objects": _coloured(truth.instance[vertex] * is_object - 1),
        "Predicted objects": _coloured(prediction.instance[vertex] - 1),
    }
    figure = new_figure(12, 7)
    for axes, (title, colours) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        axes.scatter(across, up, s=np.clip(1.2e5 / len(up), 2, 30), c=colours, linewidths=0)
        axes.set(title=title, aspect="equal")
        axes.set_axis_off()
    listed = [label for label in common[: len(PALETTE)] if counts[label]]
    swatches = [Patch(color=colour) for colour in PALETTE[: len(listed)]]
    figure.legend(
        swatches, [labels.names[label] for label in listed], loc="outside lower center", ncols=8, frameon=False
    )
    return embedded(figure)


def _coloured(numbers: Array) -> Array:
    return np.where(numbers[:, None] < 0, NOTHING, PALETTE[numbers % len(PALETTE)])
