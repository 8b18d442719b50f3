"""Scores, predictions and the model, from the cache to results/<experiment>/, with a page about them."""

import shutil
from dataclasses import replace
from pathlib import Path

from pipeline.inference.card import HISTORY, read_card
from pipeline.planning.jobs import Job
from pipeline.records.labels import Truth
from pipeline.records.scans import Points, Scan
from pipeline.records.views import Links
from pipeline.report.experiment import experiment_page, scored_scene
from pipeline.report.provenance import record_run, software, stage_costs
from pipeline.settings.experiment import AFTER_TRAINING
from pipeline.store.artifacts import load, load_prediction, notes_if_whole, save
from pipeline.store.files import atomically, write_json
from pipeline.store.tables import read_table

PICTURED_SCENES = 4


def run(job: Job) -> None:
    metrics_file, experiment = Path(job.outputs[0]), job.settings["experiment"]
    folder, model, scores = metrics_file.parent, job.paths(job.items[0])["model"], job.path(job.settings["scores"])
    card, (classes, totals) = read_card(model), read_table(scores)

    with atomically(folder / "model") as draft:
        shutil.copytree(model, draft, ignore=shutil.ignore_patterns(".*"))
        replace(card, settings=card.settings | {name: experiment[name] for name in AFTER_TRAINING}).save(draft)
    with atomically(folder / "predictions") as draft:
        draft.mkdir()
        for item in job.items:
            _publish_prediction(job.paths(item), draft / f"{item.scene}.parquet")
    with atomically(folder / "per_class.parquet") as draft:
        shutil.copyfile(scores, draft)

    facts = {"split": job.settings["split"], "synthetic": job.settings["dataset"]["format"] == "synthetic"}
    run_id = record_run(
        folder.name, job.context["commit"], experiment, scores, job.items[0].artifacts["model"], **facts
    )
    metrics = {
        **facts,
        "preset": experiment["preset"],
        **{name: totals[name] for name in ("contaminated", "coverage", "semantic", "instance")},
        "provenance": {
            "settings": experiment,
            "dataset": job.settings["dataset"],
            "averaging": totals["averaging"],
            "test_time_augmentation": experiment["voting"]["turns"] > 1,
            **software(job.context["version"]),
            "commit": job.context["commit"],
            "run": run_id,
            "model": card.key,
            "training": card.training,
            "stages": stage_costs([job.path(manifest) for manifest in job.needs]),
        },
    }
    scenes = []
    for item in job.items[:: -(-len(job.items) // PICTURED_SCENES)]:
        paths = job.paths(item)
        shown = load(paths["points"], Points), load(paths["links"], Links), load(paths["truth"], Truth)
        scenes.append(scored_scene(item.scene, *shown, load_prediction(paths["prediction"]), card.labels))
    history = read_table(model / HISTORY)[0].to_pylist()
    with atomically(folder / "report.html") as draft:
        draft.write_text(experiment_page(folder.name, metrics, classes.to_pylist(), history, scenes), "utf-8")
    write_json(metrics_file, metrics)


def _publish_prediction(paths: dict[str, Path], output: Path) -> None:
    """With a row for every vertex of the scan's file."""
    if (finite := load(paths["scan"], Scan).finite) is None:
        shutil.copyfile(paths["prediction"], output)
    else:
        save(output, load_prediction(paths["prediction"]).with_gaps(finite), notes_if_whole(paths["prediction"]) or {})
