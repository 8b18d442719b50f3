"""What the Snakefile asks: which files does this result need? Answering writes the job files that are due."""

import os
import shutil
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.datasets.label_sets import TABLES
from pipeline.errors import InputError
from pipeline.inference.card import CARD, read_card
from pipeline.lifting.catalogue import encoder_named
from pipeline.planning.code import commit
from pipeline.planning.jobs import RESULTS, Item, Job, plain, receipt_of, stored_job
from pipeline.planning.kept import KeptModel
from pipeline.planning.run import Run, code_of
from pipeline.planning.source import Source
from pipeline.settings.config import load_config
from pipeline.settings.experiment import Experiment
from pipeline.settings.validation import experiment_from, one_of
from pipeline.store.files import atomically
from pipeline.store.fingerprints import Fingerprints, digest
from pipeline.store.runs import find_run

Inputs = dict[str, Any]  # `job`, its file; and `needs`, the manifests of the jobs before it

SUBMITTED_TO = ("scannet", "scannet200", "scannetpp")


class Planner:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config = load_config(config)
        self.cache = Path(self.config.cache)
        self.fingerprints = Fingerprints(self.cache / "fingerprints.json")
        for name in self.config.experiments:
            where = f"experiments.{name}"
            encoder_named(self.config.resolve([{"extends": name}], where).encoder.name, f"{where}.encoder.name")
        self._source, self._listing = cache(self._open_source), cache(self._list_folder)

    def report(self, experiment: str) -> Inputs:
        run = self.run_of(experiment)
        scores, folder = run.evaluation, RESULTS / experiment
        self._keep_model(folder / "model")
        settings = {
            "experiment": run.experiment,
            "split": {"name": run.split.name, "scenes": len(run.split.scenes), "official": run.split.official},
            "dataset": {"format": run.source.settings.format, **run.source.dataset.describe()},
            "scores": scores.outputs[0],
        }
        return self._publish("report", folder / "metrics.json", settings, scores.items, [run])

    def archive(self, experiment: str, kind: str, task: str) -> Inputs:
        """A `submission` has the test split's predictions. `validation` and `truth` are of the split that is scored."""
        run, allowed = self.run_of(experiment), SUBMITTED_TO if kind == "submission" else tuple(TABLES)
        if run.labels.name not in allowed:
            raise InputError(f"{experiment} has no {kind} format. It exists for {', '.join(allowed)}.")
        split = run.source.listed("test") if kind == "submission" else run.split
        items = run.truths() if kind == "truth" else run.predictions(split.scenes)
        settings = {"kind": kind, "task": task, "labels": run.labels, "official": split.official}
        return self._publish("submit", RESULTS / experiment / f"{kind}_{task}.zip", settings, items, [run])

    def study(self, experiment: str, study: str) -> Inputs:
        runs, items = [], []
        for (variant, seed), settings in self.config.study_runs(study, experiment, self._inherited(experiment)).items():
            encoder_named(settings.encoder.name, f"studies.{study}.{variant}.encoder.name")
            runs.append(run := self._run(f"{experiment}-{study}-{seed}", settings))
            items.append(Item(str(seed), {"scores": run.evaluation.outputs[0], "model": run.model}, variant))
        facts = {"study": study, "experiment": experiment, "synthetic": runs[0].source.settings.format == "synthetic"}
        return self._publish("study", RESULTS / experiment / "studies" / f"{study}.parquet", facts, items, runs)

    def planned(self, rule: str, name: str) -> Inputs:
        """A job in the cache, which one of the above has planned, perhaps in another process."""
        path = self.cache / "jobs" / rule / f"{name}.json"
        return self._inputs(path, stored_job(path)["needs"])

    def hardware(self, rule: str, name: str) -> tuple[int, int]:
        job = stored_job(self.cache / "jobs" / rule / f"{name}.json")
        return job["cpus"], job["gpus"]

    def run_of(self, name: str) -> Run:
        """An experiment of the config; or `run-<id>`, which scores a run on record again with its own model."""
        record = None if name in self.config.experiments else find_run(name.removeprefix("run-"))
        if record is None:
            return self._run(name, self.config.experiment(name, start=self._inherited(name)))
        one_of(record.settings["dataset"], self.config.datasets, f"The dataset of run {record.id}")
        return self._run(name, experiment_from(record.settings | {"trained": record.id, "start_from": None}, name))

    def _run(self, name: str, experiment: Experiment) -> Run:
        return Run(name, experiment, self._source(experiment.dataset), self.config)

    def _inherited(self, experiment: str) -> dict[str, Any] | None:
        settings = self.config.experiment(experiment)
        place = settings.start_from or settings.trained
        return None if place is None else KeptModel.at(place, self.cache).inherited_by(settings)

    def _open_source(self, dataset: str) -> Source:
        return Source(dataset, self.config.datasets[dataset], self.fingerprints)

    def _publish(self, rule: str, output: Path, settings: dict[str, Any], items: list[Item], runs: list[Run]) -> Inputs:
        """Plan the job that writes `output`, and renew the file of every job that is not done."""
        self.fingerprints.save()
        jobs = {manifest: job for run in runs for manifest, job in run.jobs.items()}
        undone = [job for job in jobs.values() if not self._all_exist([job.manifest, *job.outputs])]
        for job in undone:
            job.path(job.manifest).unlink(missing_ok=True)
        for job in [*undone, *(job for job in jobs.values() if not job.file.is_file())]:
            job.write()

        code, needs, config = code_of(rule), sorted(jobs), self.config
        name = f"{output.parts[1]}-{digest(plain([str(output), code.digest, settings, items, needs]))}"
        context = plain(
            {"commit": commit(), "version": version("scenelift"), "settings": [run.experiment for run in runs]}
        )
        final = Job(
            rule, name, code, plain(settings), items, needs, [str(output)], config.cache, config.compute, context
        )
        receipt = receipt_of(output)
        if undone or not (final.file.is_file() and receipt.is_file() and receipt.read_text("utf-8") == name):
            final.write()
        return self._inputs(final.file, needs)

    def _inputs(self, job_file: Path, needs: list[str]) -> Inputs:
        return {"job": str(job_file), "needs": [str(self.cache / manifest) for manifest in needs]}

    def _all_exist(self, paths: Iterable[str]) -> bool:
        return all(name in self._listing(folder) for folder, name in map(os.path.split, paths))

    def _list_folder(self, folder: str) -> set[str]:
        return {path.name for path in (self.cache / folder).glob("*")}

    def _keep_model(self, published: Path) -> None:
        """Snakemake deletes results/<name>/model before a rerun. If the cache has lost the original, give it back."""
        if (published / CARD).is_file():
            card = read_card(published, f"Move {published} away, as this run would replace it.")
            if not (original := self.cache / "train" / Path(card.key).name / "model").exists():
                with atomically(original) as draft:
                    shutil.copytree(published, draft)
