"""The scores of a study's runs to one table and one page."""

from pathlib import Path
from typing import Any

from pipeline.inference.card import read_card
from pipeline.planning.jobs import Item, Job
from pipeline.report.provenance import record_run
from pipeline.report.study import study_page, summarise
from pipeline.stages.running import publishing
from pipeline.store.tables import read_table, write_table


def run(job: Job) -> None:
    """An item is one run: its scene is the seed, and its role the variant."""
    for item, settings in zip(job.items, job.context["runs"], strict=True):
        name = f"{job.settings['experiment']}/{job.settings['study']}/{item.role}"
        scores, model = job.paths(item)["scores"], item.artifacts["model"]
        record_run(name, job.context["commit"], settings, scores, model, synthetic=job.settings["synthetic"])
    rows = summarise([_measures(job, item) for item in job.items])
    table, page = (Path(output).name for output in job.outputs)
    with publishing(job) as draft:
        write_table(draft / table, rows, job.settings)
        (draft / page).write_text(study_page(rows, **job.settings), "utf-8")


def _measures(job: Job, item: Item) -> dict[str, Any]:
    totals = read_table(job.paths(item)["scores"])[1]
    training = read_card(job.paths(item)["model"]).training  # empty for words
    return {
        "variant": item.role,
        "seed": int(item.scene),
        "contaminated": totals["contaminated"],
        "coverage": totals["coverage"],
        **totals["semantic"],
        **totals["instance"],
        "step_seconds": training["seconds"] / training["steps"] if training else None,
        "peak_gb": training["peak_bytes"] / 1e9 if training else None,
    }
