"""What the rules ask: which job makes this result? Answering writes the plans that are due, and deletes nothing."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.datasets.label_sets import TABLES
from pipeline.datasets.readers import READERS
from pipeline.errors import InputError
from pipeline.gpus import visible_gpus
from pipeline.lifting.catalogue import encoder_named
from pipeline.planning.code import code_digest, commit, snapshot_name
from pipeline.planning.graph import Flags, Graph
from pipeline.planning.jobs import Item, Job, plain, plan_of, read_job
from pipeline.planning.kept import KeptModel, inherited_settings, restore_model
from pipeline.planning.run import Run
from pipeline.planning.source import Source
from pipeline.settings.config import load_config
from pipeline.settings.experiment import Experiment
from pipeline.settings.validation import experiment_from, one_of
from pipeline.store.claims import claim
from pipeline.store.fingerprints import Fingerprints, digest
from pipeline.store.layout import CODE_LENGTH, Inventory
from pipeline.store.published import RESULTS, published_files
from pipeline.store.runs import find_run
from pipeline.wiring.declarations import Stage, declared_stages

SUBMITTED_TO = ("scannet", "scannet200", "scannetpp")


class Planner:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config = load_config(config)
        self.flags = Flags()
        self.cache = Path(self.config.cache)
        self.due: dict[str, set[str]] = defaultdict(set)  # the names of the jobs to run, by rule
        self._fingerprints = Fingerprints(self.cache / "fingerprints.json")
        self._inventory = Inventory(self.cache)
        self._source = cache(lambda name: Source(name, self.config.datasets[name], self._fingerprints))
        for name, dataset in self.config.datasets.items():
            one_of(dataset.format, READERS, f"datasets.{name}.format")
        for name in self.config.experiments:
            where = f"experiments.{name}"
            encoder_named(self.config.resolve([{"extends": name}], where).encoder.name, f"{where}.encoder.name")

    def report(self, experiment: str) -> Job:
        stage, folder = declared_stages()["report"], RESULTS / experiment
        outputs = [folder / name for name in ("metrics.json", "per_class.parquet", "report.html")]
        restore_model(folder / "model", published_files(outputs), self.cache)
        graph = self.graph_of(experiment)
        run = graph.run
        facts = {
            "experiment": run.experiment,
            "split": {"name": run.split.name, "scenes": len(run.split.scenes), "official": run.split.official},
            "dataset": {"format": run.source.settings.format, **run.source.dataset.describe()},
            "overruled": run.source.settings.overruled,
        }
        return self._publish(stage, outputs, facts, graph.items(stage, run.scenes("scored")), [graph])

    def archive(self, experiment: str, kind: str, task: str) -> Job:
        """A `submission` has the test split's predictions. `validation` and `truth` are of the split that is scored."""
        stage, graph = declared_stages()["export_truth" if kind == "truth" else "submit"], self.graph_of(experiment)
        run, allowed = graph.run, SUBMITTED_TO if kind == "submission" else tuple(TABLES)
        if run.labels.name not in allowed:
            raise InputError(f"{experiment} has no {kind} format. It exists for {', '.join(allowed)}.")
        split = run.source.listed("test") if kind == "submission" else run.split
        items = graph.items(stage, [(scene, "") for scene in sorted(split.scenes)])
        facts = {"kind": kind, "task": task, "labels": run.labels, "official": split.official}
        return self._publish(stage, [RESULTS / experiment / f"{kind}_{task}.zip"], facts, items, [graph])

    def study(self, experiment: str, study: str) -> Job:
        stage, graphs, items = declared_stages()["study"], [], []
        variants = self.config.study_runs(study, experiment, inherited_settings(self.config, experiment))
        for (variant, seed), settings in variants.items():
            encoder_named(settings.encoder.name, f"studies.{study}.{variant}.encoder.name")
            graphs.append(self._graph(f"{experiment}-{study}-{seed}", settings))
            items += graphs[-1].items(stage, [(str(seed), variant)])
        is_synthetic = graphs[0].run.source.settings.format == "synthetic"
        facts = {"study": study, "experiment": experiment, "synthetic": is_synthetic}
        outputs = [RESULTS / experiment / "studies" / f"{study}.{suffix}" for suffix in ("parquet", "html")]
        return self._publish(stage, outputs, facts, items, graphs)

    def planned(self, name: str) -> Job:
        """A job in the cache, which one of the above has planned, perhaps in another process."""
        return read_job(self.cache / plan_of(name))

    def needed_now(self) -> set[str]:
        """The files in the cache that the config's experiments need. It writes no plan."""
        places = {snapshot_name()}
        for name in self.config.experiments:
            with suppress(InputError):  # its dataset is not here
                graph = self.graph_of(name)
                items = graph.items(declared_stages()["report"], graph.run.scenes("scored"))
                places |= _places(list(graph.jobs.values()), items)
        return places

    def graph_of(self, name: str) -> Graph:
        """An experiment of the config; or `run-<id>`, which scores a run on record again with its own model."""
        record = None if name in self.config.experiments else find_run(name.removeprefix("run-"))
        if record is None:
            return self._graph(name, self.config.experiment(name, start=inherited_settings(self.config, name)))
        one_of(record.settings["dataset"], self.config.datasets, f"The dataset of run {record.id}")
        settings = record.settings
        if settings["model"]["name"] != "words":  # which has no weights, and is simply matched again
            grouping = KeptModel.at(record.id, self.cache).settings["grouping"]
            settings = settings | {"trained": record.id, "start_from": None, "grouping": grouping}
        return self._graph(name, experiment_from(settings, name))

    def _graph(self, name: str, experiment: Experiment) -> Graph:
        return Graph(Run(name, experiment, self._source(experiment.dataset), self.config), self._inventory, self.flags)

    def _publish(
        self, stage: Stage, outputs: list[Path], facts: dict[str, Any], items: list[Item], graphs: list[Graph]
    ) -> Job:
        """Plans the job that writes `outputs`, and every job before it that is not done."""
        self._fingerprints.save()
        jobs = {manifest: job for graph in graphs for manifest, job in graph.jobs.items()}
        recipe = digest(plain([list(map(str, outputs)), facts, items, sorted(jobs)]))
        name = f"{stage.name}-{recipe}-{code_digest((stage.module,))[:CODE_LENGTH]}"
        owned = published_files(outputs)
        receipt = owned.receipt()
        if not self.flags.code_counts and receipt.made_by.startswith(f"{stage.name}-{recipe}"):
            name = receipt.made_by

        undone = [job for job in jobs.values() if not all(map(self._inventory.has, [job.manifest, *job.outputs]))]
        is_there = receipt.made_by == name and all((owned.folder / file).exists() for file in receipt.files)
        is_due = bool(undone) or not is_there or not self._inventory.has(plan_of(name))
        # Snakemake deletes the declared outputs whenever it runs the rule, so those are always checked.
        owned.require_free([output.name for output in outputs], and_the_rest=is_due)

        needs = {
            read.kind: [each for each, job in jobs.items() if _writes(job, read.kind)] for read in stage.reads.values()
        }
        context = {
            "commit": commit(),
            "version": version("scenelift"),
            "runs": [each.run.experiment for each in graphs],
        }
        final = Job(
            name=name,
            settings=plain(facts),
            items=items,
            outputs=list(map(str, outputs)),
            cache=self.config.cache,
            compute=self.config.compute,
            needs=needs | {"all": list(jobs)},
            context=plain(context),
        )
        due = self._after_checking_the_machine(undone)
        if is_due:
            claim(self.cache, name, {snapshot_name(), final.plan} | _places([*jobs.values(), *due], items))
        for job in jobs.values():
            if not self._inventory.has(job.plan):
                job.write()
        for job in [*due, final] if is_due else []:
            job.write()
            self.due[job.rule].add(job.name)
        return final

    def _after_checking_the_machine(self, jobs: list[Job]) -> list[Job]:
        """If any of them will use a GPU, all wait for a job that tries one, so that a fault shows at once."""
        compute = self.config.compute
        if self.flags.on_cluster:
            uses_gpu = any(job.gpus for job in jobs)
        else:
            uses_gpu = any(job.usable_gpus for job in jobs) and (compute.device == "cuda" or bool(visible_gpus()))
        if not uses_gpu:
            return jobs
        check = Job(f"check_machine-{compute.device}", {}, [], [], self.config.cache, compute, declared_gpus=1, gpus=1)
        return [check, *(replace(job, waits_for=job.waits_for | {"machine": [check.manifest]}) for job in jobs)]


def _writes(job: Job, kind: str) -> bool:
    return declared_stages()[job.rule].writes == kind


def _places(jobs: list[Job], items: list[Item]) -> set[str]:
    places = {place for job in jobs for place in (job.plan, job.manifest, *job.outputs)}
    places |= {job.settings["start_from"] for job in jobs if "start_from" in job.settings}
    return places | {place for item in items for place in item.artifacts.values()}
