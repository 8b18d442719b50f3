"""The commands for what earlier runs have left."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.common import echo_table, plain_errors
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.store.cleaning import Leftovers
    from pipeline.store.runs import RunRecord

HEADLINES = "semantic.miou", "instance.ap50", "instance.ap"


def runs(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Runs to show side by side.")] = None,
) -> None:
    """List the finished runs, or compare some: their scores, and the settings in which they differ."""
    from pipeline.store.runs import all_runs, find_run

    with plain_errors():
        if unknown := [name for name in ids or () if not find_run(name)]:
            raise InputError(f"No run {unknown[0]} is on record here. Run `scenelift runs` to list them.")
        records = list(filter(None, map(find_run, ids))) if ids else all_runs()
    if not records:
        typer.echo("No run has finished in this folder.")
    elif ids:
        _compare(records)
    else:
        header = "id", "finished", "experiment", "commit", *(name.partition(".")[2] for name in HEADLINES)
        echo_table(header, map(_summary, records))
        typer.echo("To score one again without training: snakemake --cores 8 results/run-<id>/metrics.json")


def clean(
    delete: Annotated[bool, typer.Option("--delete", help="Delete it. Without this, nothing is.")] = False,
    model: Annotated[
        list[str] | None, typer.Option(help="An unused model to delete too, by its key or a run's id.")
    ] = None,
    configfile: Annotated[list[Path] | None, typer.Option(help="As given to snakemake; may be repeated.")] = None,
) -> None:
    """Show what in the cache no experiment and no result uses. Trained models are spared unless named."""
    from pipeline.planning.planner import Planner
    from pipeline.settings.config import read_config_files
    from pipeline.store.cleaning import find_leftovers

    with plain_errors():
        planner = Planner(read_config_files([Path("config/config.yaml"), *(configfile or [])]))
        left = find_leftovers(planner.cache, planner.needed_now())
        named = [left.model_named(name) for name in model or []]
        _show_leftovers(left, named)
        total = sum(map(left.bytes_in, [*left.unused, *named])) / 1e6
        if delete:
            left.delete(named)
    typer.echo(f"Deleted {total:.1f} MB." if delete else f"Nothing was deleted. --delete would free {total:.1f} MB.")


def _show_leftovers(left: "Leftovers", named: list[str]) -> None:
    from pipeline.store.runs import all_runs

    by_kind = defaultdict(list)
    for place in left.unused:
        by_kind[place.partition("/")[0]].append(left.bytes_in(place))
    rows = ((kind, len(sizes), f"{sum(sizes) / 1e6:.1f}") for kind, sizes in by_kind.items())
    echo_table(("unused", "files", "MB"), rows)
    records = all_runs()
    for place in left.unused_models:
        ids = " ".join(run.id for run in records if run.model.removesuffix("/model") == place) or "none finished"
        fate = "to delete" if place in named else "spared"
        typer.echo(f"Unused model {Path(place).name}, {left.bytes_in(place) / 1e6:.1f} MB, runs: {ids}: {fate}")
    for claims, folder in {claim.file.parent: claim.folder for claim in left.others}.items():
        folder = "the folder that holds the cache" if folder == "." else folder
        typer.echo(f"What {folder} uses is spared. If that folder is gone, delete {claims} and clean again.")


def _flat(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _score(value: object) -> object:
    return f"{value:.3f}" if isinstance(value, float) else "-" if value is None else value


def _summary(run: "RunRecord") -> tuple[object, ...]:
    scores, name = _flat(run.scores), run.experiment + " (synthetic)" * run.scores["synthetic"]
    name += " (contaminated)" * run.scores.get("contaminated", False)
    commit = (run.commit or "-")[:8] + "+" * (run.commit or "").endswith("dirty")
    return run.id, run.finished[:16].replace("T", " "), name, commit, *(_score(scores[each]) for each in HEADLINES)


def _compare(records: list["RunRecord"]) -> None:
    rows: list[tuple[object, ...]] = [
        ("experiment", *(run.experiment for run in records)),
        ("commit", *(run.commit for run in records)),
    ]
    scores, settings = [_flat(run.scores) for run in records], [_flat(run.settings) for run in records]
    for key in dict.fromkeys(key for each in settings for key in each):
        if len(records) == 1 or len({repr(each.get(key)) for each in settings}) > 1:
            rows.append((key, *(each.get(key, "-") for each in settings)))
    for key in dict.fromkeys(key for each in scores for key in each if each[key] is not None and key != "averaging"):
        rows.append((key, *(_score(each.get(key)) for each in scores)))
    echo_table(("", *(run.id for run in records)), rows)
