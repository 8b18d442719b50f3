"""An experiment's page: scores, curves, classes, pictures and costs."""

import json
from typing import Any

import numpy as np

from pipeline.records.labels import NO_LABEL, LabelSet, Truth
from pipeline.records.predictions import Prediction
from pipeline.records.scans import Points
from pipeline.records.views import Links
from pipeline.report.charts import embedded, new_figure
from pipeline.report.pages import render
from pipeline.report.viewer import Layer, coverage_layer, deck_gl, object_layer, pack_scene, shown_points

Rows = list[dict[str, Any]]
SHOWN_POINTS = 200_000  # of each scene
RIGHT, WRONG = 0, 3  # blue and red in the viewer's palette


def experiment_page(name: str, metrics: dict[str, Any], classes: Rows, history: Rows, scenes: Rows) -> str:
    rare = [row for row in classes if row["rare"] and row["iou"] is not None]
    return render(
        "experiment.html",
        title=name,
        synthetic=metrics["synthetic"],
        contaminated=metrics["contaminated"],
        metrics=metrics,
        scenes=scenes,
        panes=("Predicted classes", "True classes", "Errors"),
        deck_gl=deck_gl(),
        curves=_curves(history) if history else None,
        confusion=_confusion(classes),
        rare=_rare_bars(rare) if rare else None,
        classes=[row for row in classes if row["training_points"] or row["iou"] is not None],
        untrained=[row["name"] for row in classes if not row["training_points"]],
        columns=("iou", "precision", "recall", "f1", "ap", "ap50", "ap25"),
        provenance=json.dumps(metrics["provenance"], indent=2),
    )


def scored_scene(
    name: str, points: Points, links: Links, truth: Truth, prediction: Prediction, labels: LabelSet
) -> dict[str, Any]:
    """One scene for the viewer."""
    shown = shown_points(len(points.xyz), SHOWN_POINTS)
    vertex, names = points.vertex[shown], [*labels.names, "no label"]
    true, predicted = truth.label[vertex], prediction.at(vertex)
    owner = truth.instance[vertex] * np.array([*(labels.has_objects or []), False])[true]
    _, first, owner = np.unique(np.append(0, owner), return_index=True, return_inverse=True)
    verdict = np.where(true == NO_LABEL, NO_LABEL, np.where(true == predicted.label, RIGHT, WRONG))
    layers = [
        Layer("Colour", "colour", points.rgb[shown]),
        Layer("Predicted classes", "classes", predicted.label, names),
        Layer("True classes", "classes", true, names),
        Layer("Errors", "classes", verdict, ["right", "", "", "wrong", "no label"]),
        object_layer("Predicted objects", predicted.instance, [names[label] for label in prediction.object_label]),
        object_layer("True objects", owner[1:], [names[label] for label in true[first[1:] - 1]]),
        coverage_layer(links.count[shown]),
    ]
    return pack_scene(name, points.xyz[shown], layers)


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
