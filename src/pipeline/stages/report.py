"""Scores, predictions and the model, from the cache to results/<experiment>/, with a page about them."""

import shutil
from dataclasses import replace
from pathlib import Path

from pipeline.inference.card import read_card
from pipeline.planning.jobs import Job
from pipeline.records import Points, Truth
from pipeline.report.experiment import experiment_page
from pipeline.report.pictures import scene_picture
from pipeline.report.provenance import software, stage_costs
from pipeline.store.artifacts import load, load_prediction
from pipeline.store.files import atomically, write_json
from pipeline.store.tables import read_table

PICTURED_SCENES = 4


def run(job: Job) -> None:
    metrics_file, experiment = Path(job.outputs[0]), job.settings["experiment"]
    folder, model, scores = metrics_file.parent, job.paths(job.items[0])["model"], job.path(job.settings["scores"])
    card, (classes, totals) = read_card(model), read_table(scores)

    with atomically(folder / "model") as draft:
        shutil.copytree(model, draft, ignore=shutil.ignore_patterns(".*"))
        replace(card, settings=card.settings | {"grouping": experiment["grouping"]}).save(draft)
    with atomically(folder / "predictions") as draft:
        draft.mkdir()
        for item in job.items:
            shutil.copyfile(job.paths(item)["prediction"], draft / f"{item.scene}.parquet")
    with atomically(folder / "per_class.parquet") as draft:
        shutil.copyfile(scores, draft)

    metrics = {
        "split": job.settings["split"],
        "preset": experiment["preset"],
        "synthetic": job.settings["dataset"]["format"] == "synthetic",
        **{name: totals[name] for name in ("coverage", "semantic", "instance")},
        "provenance": {
            "settings": experiment,
            "dataset": job.settings["dataset"],
            "averaging": totals["averaging"],
            "test_time_augmentation": False,
            **software(),
            "model": card.key,
            "training": card.training,
            "stages": stage_costs([job.path(manifest) for manifest in job.needs]),
        },
    }
    pictures = {}
    for item in job.items[:: -(-len(job.items) // PICTURED_SCENES)]:
        paths = job.paths(item)
        shown = load(paths["points"], Points), load(paths["truth"], Truth), load_prediction(paths["prediction"])
        pictures[item.scene] = scene_picture(*shown, card.labels)
    history = read_table(model / "history.parquet")[0].to_pylist()
    with atomically(folder / "report.html") as draft:
        draft.write_text(experiment_page(folder.name, metrics, classes.to_pylist(), history, pictures), "utf-8")
    write_json(metrics_file, metrics)
