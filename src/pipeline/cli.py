"""The `scenelift` command. Each command imports what it needs, so that `--help` answers at once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pipeline.errors import InputError

app = typer.Typer(
    help="Give every point of an indoor 3D scan a class and an object.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Benchmark(StrEnum):
    scannet = "scannet"
    scannet200 = "scannet200"
    scannetpp = "scannetpp"
    s3dis = "s3dis"


class Task(StrEnum):
    semantic = "semantic"
    instance = "instance"


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a working folder (Snakefile, config/, profiles/) in which to run snakemake."""
    from pipeline.planning.template import make_working_folder

    with _plain_errors():
        make_working_folder(folder)
    typer.echo(f"Made {folder}. In it, try: snakemake --cores 2 results/demo/metrics.json")


@app.command()
def score(
    benchmark: Annotated[Benchmark, typer.Option(case_sensitive=False)],
    task: Annotated[Task, typer.Option(case_sensitive=False)],
    truth: Annotated[Path, typer.Option(help="The folder of <scene>.txt truth files.")],
    pred: Annotated[Path, typer.Option(help="The folder of predictions, as the benchmark's server takes them.")],
    allow_partial: Annotated[
        bool, typer.Option("--partial", help="Score only the scenes that have a prediction.")
    ] = False,
    data: Annotated[Path | None, typer.Option(help="ScanNet++'s root, for the vertices that it leaves out.")] = None,
) -> None:
    """Score predictions as the benchmark's own evaluator does, and print JSON."""
    from pipeline.datasets.label_sets import benchmark_labels
    from pipeline.datasets.scannetpp import scored_vertices
    from pipeline.scoring.benchmark_files import score_files

    if benchmark == Benchmark.scannetpp and data is None:
        typer.echo("Without --data, the vertices that ScanNet++ masks are scored too.", err=True)
    scored = partial(scored_vertices, data) if data and benchmark == Benchmark.scannetpp else None
    with _plain_errors():
        scores = score_files(benchmark_labels(benchmark.value), task.value, truth, pred, allow_partial, scored)
    typer.echo(json.dumps(scores, indent=2))
