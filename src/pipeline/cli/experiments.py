"""The commands around the workflow."""

import json
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.common import plain_errors
from pipeline.errors import InputError


class Benchmark(StrEnum):
    scannet = "scannet"
    scannet200 = "scannet200"
    scannetpp = "scannetpp"
    s3dis = "s3dis"


class Task(StrEnum):
    semantic = "semantic"
    instance = "instance"


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a working folder (Snakefile, config/, profiles/) in which to run snakemake."""
    from pipeline.planning.template import make_working_folder

    with plain_errors():
        make_working_folder(folder)
    typer.echo(f"Made {folder}. In it, try: snakemake --cores 2 results/demo/metrics.json")


def score(
    benchmark: Annotated[Benchmark, typer.Option(case_sensitive=False)],
    task: Annotated[Task, typer.Option(case_sensitive=False)],
    truth: Annotated[Path, typer.Option(help="A folder or zip of <scene>.txt truth files.")],
    pred: Annotated[Path, typer.Option(help="A folder or zip of predictions, as the benchmark's server takes them.")],
    allow_partial: Annotated[
        bool, typer.Option("--partial", help="Score only the scenes that have a prediction.")
    ] = False,
    data: Annotated[Path | None, typer.Option(help="ScanNet++'s root, for the vertices that it leaves out.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="A model's folder, whose training says which classes are rare.")
    ] = None,
) -> None:
    """Score predictions as the benchmark's own evaluator does, and print JSON."""
    from pipeline.datasets.label_sets import benchmark_labels
    from pipeline.datasets.scannetpp import scored_vertices
    from pipeline.inference.card import read_card
    from pipeline.scoring.benchmark_files import score_files
    from pipeline.scoring.semantic import rare_classes

    if benchmark == Benchmark.scannetpp and data is None:
        typer.echo("Without --data, the vertices that ScanNet++ masks are scored too.", err=True)
    scored = partial(scored_vertices, data) if data and benchmark == Benchmark.scannetpp else None
    with plain_errors():
        labels, card = benchmark_labels(benchmark.value), read_card(model) if model else None
        if card and card.labels.ids != labels.ids:
            raise InputError(f"The model in {model} has other classes than {benchmark}. Leave --model out.")
        rare = rare_classes(card.class_counts) if card else None
        scores = score_files(labels, task.value, truth, pred, allow_partial, scored, rare)
    typer.echo(json.dumps(scores, indent=2))
