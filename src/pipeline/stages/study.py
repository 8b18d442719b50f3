"""The scores of a study's runs to one table and one page."""

from pathlib import Path

from pipeline.inference.card import read_card
from pipeline.planning.jobs import Job
from pipeline.report.provenance import record_run
from pipeline.report.study import study_page, summarise
from pipeline.store.files import atomically
from pipeline.store.tables import read_table, write_table


def run(job: Job) -> None:
    runs = []
    for item, settings in zip(job.items, job.context["settings"], strict=True):
        paths = job.paths(item)
        totals, training = read_table(paths["scores"])[1], read_card(paths["model"]).training
        costs = {"step_seconds": training["seconds"] / training["steps"], "peak_gb": training["peak_bytes"] / 1e9}
        scores = totals["semantic"] | totals["instance"] | {"coverage": totals["coverage"]}
        name = f"{job.settings['experiment']}/{job.settings['study']}/{item.role}"
        record_run(
            name,
            job.context["commit"],
            settings,
            paths["scores"],
            item.artifacts["model"],
            synthetic=job.settings["synthetic"],
        )
        runs.append(
            {"variant": item.role, "seed": int(item.scene), "contaminated": totals["contaminated"], **scores, **costs}
        )
    rows, output = summarise(runs), Path(job.outputs[0])
    write_table(output, rows, job.settings)
    with atomically(output.with_suffix(".html")) as draft:
        draft.write_text(study_page(rows, **job.settings), "utf-8")
