"""The `scenelift` command. Each command imports what it needs, so that `--help` answers at once."""

import typer

from pipeline.cli import experiments, history, scans

app = typer.Typer(
    help="Give every point of an indoor 3D scan a class and an object.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    scans.segment,
    scans.query,
    scans.check,
    experiments.init,
    experiments.score,
    history.runs,
    history.clean,
):
    app.command()(command)
