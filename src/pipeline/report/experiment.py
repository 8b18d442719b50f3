"""An experiment's page: scores, curves, classes, pictures and costs."""

import json
from typing import Any

import numpy as np

from pipeline.report.pages import embedded, new_figure, render

Rows = list[dict[str, Any]]


def experiment_page(name: str, metrics: dict[str, Any], classes: Rows, history: Rows, pictures: dict[str, str]) -> str:
    rare = [row for row in classes if row["rare"] and row["iou"] is not None]
    return render(
        "experiment.html",
        title=name,
        synthetic=metrics["synthetic"],
        metrics=metrics,
        pictures=pictures,
        curves=_curves(history),
        confusion=_confusion(classes),
        rare=_rare_bars(rare) if rare else None,
        classes=[row for row in classes if row["training_points"] or row["iou"] is not None],
        untrained=[row["name"] for row in classes if not row["training_points"]],
        columns=("iou", "precision", "recall", "f1", "ap", "ap50", "ap25"),
        provenance=json.dumps(metrics["provenance"], indent=2),
    )


def _curves(history: Rows) -> str:
    figure = new_figure(11, 3.4)
    losses, scores = figure.subplots(1, 2)
    for curve in dict.fromkeys(row["curve"] for row in history if "/" in row["curve"]):
        points = np.array([(row["step"], row["value"]) for row in history if row["curve"] == curve])
        if curve.startswith("loss/"):
            smooth = np.array([part.mean(0) for part in np.array_split(points, min(len(points), 100))])
            losses.plot(*smooth.T, label=curve.removeprefix("loss/"))
        else:
            scores.plot(*points.T, "o-", label=curve)
    losses.set(title="Training losses", xlabel="step", ylim=(0, None))
    scores.set(title="Scores during training", xlabel="step", ylim=(0, 1))
    for axes in losses, scores:
        if axes.lines:
            axes.legend(frameon=False)
    return embedded(figure)


def _confusion(classes: Rows) -> str:
    matrix = np.array([row["predicted_as"] for row in classes])
    shown = np.flatnonzero(matrix.sum(0) + matrix.sum(1))
    matrix, names = matrix[np.ix_(shown, shown)], [classes[index]["name"] for index in shown]
    side = max(5.0, 0.11 * len(shown))
    figure = new_figure(side + 1, side)
    axes = figure.subplots()
    image = axes.imshow(matrix / matrix.sum(1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1)
    size = 9 if len(shown) < 30 else 6
    axes.set_xticks(range(len(shown)), names, rotation=90, fontsize=size)
    axes.set_yticks(range(len(shown)), names, fontsize=size)
    axes.set(title="Confusion, as a share of each true class", xlabel="predicted", ylabel="true")
    figure.colorbar(image, shrink=0.6)
    return embedded(figure)


def _rare_bars(rows: Rows) -> str:
    rows = sorted(rows, key=lambda row: row["iou"])
    figure = new_figure(5, 1 + 0.18 * len(rows))
    axes = figure.subplots()
    axes.barh([row["name"] for row in rows], [row["iou"] for row in rows])
    axes.set(title="Classes under 1% of the training points", xlabel="IoU", xlim=(0, 1), ymargin=0.01)
    return embedded(figure)
