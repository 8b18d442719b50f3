"""What the commands share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from pipeline.errors import InputError


@contextmanager
def plain_errors() -> Iterator[None]:
    from pipeline.progress import start_logging

    start_logging()
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
