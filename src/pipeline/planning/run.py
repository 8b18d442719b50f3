"""The jobs in the cache that one experiment needs, from raw files to scores."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.lifting.catalogue import encoder_named
from pipeline.planning.cards import GPU_RULES
from pipeline.planning.code import code_digest
from pipeline.planning.jobs import Code, Item, Job, plain
from pipeline.planning.kept import KeptModel
from pipeline.planning.source import Source
from pipeline.planning.steps import STEPS, model_inputs
from pipeline.progress import progress
from pipeline.settings.config import Config
from pipeline.settings.experiment import AFTER_TRAINING, Experiment
from pipeline.settings.validation import one_of
from pipeline.store.fingerprints import digest

MONITORED_SCENES = 16
CPUS_PER_GPU = 8


def code_of(rule: str, *more: str, without: tuple[str, ...] = ()) -> Code:
    """`more` names the modules that the stage picks from a table, which no import statement shows."""
    roots = (f"pipeline.stages.{rule}", *more)
    return Code(roots, without, code_digest(roots, without))


class Run:
    """Each method adds the jobs that it needs to `jobs`."""

    def __init__(self, name: str, experiment: Experiment, source: Source, config: Config) -> None:
        self.name, self.experiment, self.source, self.config = name, experiment, source, config
        choices = source.dataset.label_sets
        self.labels = source.dataset.label_set(
            one_of(experiment.labels or choices[0], choices, f"experiments.{name}.labels")
        )
        self.split = source.reported(experiment.split)
        self.jobs: dict[str, Job] = {}
        self._prepared: set[str] = set()
        self._made_by: dict[str, str] = {}  # artifact to manifest
        self._artifact, self._recipe = cache(self._name_artifact), cache(self._describe_step)

    @cached_property
    def training(self) -> Job:
        experiment, source = self.experiment, self.source
        learned, stopping = source.training_parts(
            experiment.train_on.split("+"), self.split.name, experiment.training.patience is not None
        )
        monitored = sorted(source.split("val").scenes) if experiment.training.validations else []
        monitored = monitored[:: math.ceil(len(monitored) / MONITORED_SCENES) or 1]
        kinds = (*model_inputs(experiment), "truth", "scan")
        self._prepare(sorted({*learned, *stopping, *monitored, *self.split.scenes}), kinds)
        items = [*self._items(learned, kinds, "train"), *self._items(stopping, kinds, "stop")]

        # Watching the validation scores changes no weight, so neither its scenes nor its code retrain a model.
        without = (
            "pipeline.lifting.catalogue",
            "pipeline.training.monitor",
            *(() if stopping else ("pipeline.training.stopping",)),
        )
        code = code_of("train", *self.experiment.model_modules, without=without)
        sections = "sampling", "normals", "views", "projection", "blocks", "model", "losses", "training"
        settings = {name: getattr(experiment, name) for name in sections + ("encoder",) * experiment.model.uses_maps}
        settings["instance_method"] = experiment.instance_method
        if experiment.start_from is not None:
            start = KeptModel.at(experiment.start_from, Path(self.config.cache))
            start.require_same_network(experiment)
            settings["start_from"] = start.copy_into(Path(self.config.cache), source.fingerprints)
        schedule = experiment.training if stopping else replace(experiment.training, validations=0, patience=None)
        key = digest(plain([code.digest, settings | {"training": schedule}, self.labels, items]))
        items += self._items(monitored, kinds, "monitor")
        weights = "mobilenetv3" if experiment.model.uses_views and not experiment.start_from else None
        context = {"experiment": self.name, "grouping": experiment.grouping}
        return self._add(
            "train", code, settings | {"labels": self.labels}, items, [f"train/{key}/model"], context, weights
        )

    @cached_property
    def _scoring(self) -> Job:
        """Apart from training, so that other grouping settings train no network again."""
        model, code = {"model": self.training.outputs[0]}, code_of("fit_scores", *self.experiment.model_modules)
        items = [Item(item.scene, item.artifacts | model) for item in self.training.items if item.role == "train"]
        settings = {"grouping": replace(self.experiment.grouping, nms_iou=0)}  # which only applies afterwards
        return self._add(
            "fit_scores", code, settings, items, [f"train/{digest(plain([code.digest, settings, items]))}/model"]
        )

    @cached_property
    def model(self) -> str:
        """The artifact to predict with."""
        if self.experiment.trained is None:
            return (self._scoring if self.experiment.grouping.scores == "learned" else self.training).outputs[0]
        kept = KeptModel.at(self.experiment.trained, Path(self.config.cache))
        kept.require_same_network(self.experiment)
        if kept.classes != self.labels.names:
            raise InputError(
                f"The model in {kept.folder} has other classes than experiments.{self.name}. "
                "Set `labels` as it was trained, or fine-tune it with `start_from`."
            )
        self._prepare(self.split.scenes, (*model_inputs(self.experiment), "truth"))
        return kept.copy_into(Path(self.config.cache), self.source.fingerprints)

    def predictions(self, scenes: list[str]) -> list[Item]:
        model, kinds = self.model, model_inputs(self.experiment)
        self._prepare(scenes, kinds, labelled=False)
        code, settings = (
            code_of("predict", *self.experiment.model_modules),
            plain({name: getattr(self.experiment, name) for name in AFTER_TRAINING}),
        )
        found = []
        for shard in self._shards(scenes):
            items = [Item(item.scene, item.artifacts | {"model": model}) for item in self._items(shard, kinds)]
            outputs = [f"predictions/{i.scene}-{digest([code.digest, settings, i.artifacts])}.parquet" for i in items]
            self._add("predict", code, settings, items, outputs)
            for scene, output in zip(shard, outputs, strict=True):
                found.append(Item(scene, {"prediction": output, "scan": self._artifact(scene, "scan")}))
        return sorted(found, key=lambda item: item.scene)

    def truths(self) -> list[Item]:
        self._prepare(self.split.scenes, ["truth"])
        return self._items(sorted(self.split.scenes), ["truth"])

    @cached_property
    def evaluation(self) -> Job:
        predicted = self.predictions(self.split.scenes)
        known = self._items(sorted(self.split.scenes), ("truth", "points", "links"))
        model = {"model": self.model}
        items = [Item(a.scene, a.artifacts | b.artifacts | model) for a, b in zip(predicted, known, strict=True)]
        code = code_of("evaluate")
        return self._add("evaluate", code, {}, items, [f"scores/{digest(plain([code.digest, items]))}.parquet"])

    def _prepare(self, scenes: list[str], kinds: Iterable[str], labelled: bool = True) -> None:
        wanted = set(kinds)
        for kind in reversed(STEPS):
            wanted |= set(STEPS[kind].needs) if kind in wanted else set()
        scenes = [scene for scene in scenes if scene not in self._prepared]
        self.source.require_files(scenes, labelled)
        for scene in progress(scenes, "Reading new and changed files"):
            for kind in wanted:
                self._artifact(scene, kind)
        for shard in self._shards(scenes):
            for kind in filter(wanted.__contains__, STEPS):
                step, (code, settings, _) = STEPS[kind], self._recipe(kind)
                items = self._items(shard, step.needs)
                if step.raw:
                    items = [replace(item, signature=self.source.raw(item.scene, step.raw)[0]) for item in items]
                context = {"dataset": self.source.settings, "raw": step.raw} if step.raw else {}
                outputs = [self._artifact(scene, kind) for scene in shard]
                weights = self.experiment.encoder.name if kind == "maps" else None
                self._add(step.rule, code, settings, items, outputs, context, weights)
        self._prepared |= set(scenes)

    def _describe_step(self, kind: str) -> tuple[Code, dict[str, Any], str]:
        step = STEPS[kind]
        settings = step.settings(self.experiment)
        if kind == "scan":
            settings["scan"] = self.source.settings.scan
        if kind == "views":
            settings["frames"] = self.source.settings.frames
        if kind == "truth":
            settings["labels"] = self.labels
        if kind == "maps":
            settings["encoder"] = encoder_named(self.experiment.encoder.name)
        # The tables' entries are in the keys by value, so that adding an encoder or a reader reruns nothing.
        tables = "pipeline.lifting.catalogue", "pipeline.datasets.readers"
        code = code_of(step.rule, *([self.source.module] if step.raw else []), without=tables)
        return code, plain(settings), digest(plain([kind, code.digest, settings]))

    def _name_artifact(self, scene: str, kind: str) -> str:
        step = STEPS[kind]
        raw = self.source.raw(scene, step.raw)[1] if step.raw else None
        key = digest([self._recipe(kind)[2], scene, raw, [self._artifact(scene, need) for need in step.needs]])
        return f"{kind}/{scene}-{key}.zip"

    def _items(self, scenes: list[str], kinds: Iterable[str], role: str = "") -> list[Item]:
        return [Item(scene, {kind: self._artifact(scene, kind) for kind in kinds}, role) for scene in scenes]

    def _shards(self, scenes: list[str]) -> list[list[str]]:
        """By a hash of the name, so that one more scene changes one shard."""
        count = 1 << (math.ceil(len(scenes) / self.config.compute.scenes_per_job) - 1).bit_length()
        shards: dict[int, list[str]] = {}
        for scene in sorted(scenes):
            shards.setdefault(int(digest(scene), 16) % count, []).append(scene)
        return list(shards.values())

    def _add(
        self,
        rule: str,
        code: Code,
        settings: dict[str, Any],
        items: list[Item],
        outputs: list[str],
        context: dict[str, Any] | None = None,
        weights: str | None = None,
    ) -> Job:
        """`weights` names an encoder whose published weights the job loads."""
        inputs = {artifact for item in items for artifact in item.artifacts.values()}
        if weights:
            spec = encoder_named(weights)
            inputs.add(fetched := f"weights/{spec.model}.json")
            self._add("fetch_weights", code_of("fetch_weights"), {"encoder": spec}, [], [fetched])
        needs = sorted({self._made_by[artifact] for artifact in inputs if artifact in self._made_by})
        name = f"{outputs[0].partition('/')[0]}-{digest([outputs, needs])}"
        cache, compute, context = self.config.cache, self.config.compute, plain(context or {})
        job = Job(
            rule, name, code, plain(settings), items, needs, outputs, cache, compute, context, *self._hardware(rule)
        )
        self.jobs[job.manifest] = job
        self._made_by |= dict.fromkeys(outputs, job.manifest)
        return job

    def _hardware(self, rule: str) -> tuple[int, int]:
        """The CPUs and GPUs to ask of a cluster. The `cpu` preset asks for no more than a laptop has."""
        compute, is_full = self.config.compute, self.experiment.preset == "full"
        processes = compute.processes if rule == "train" else 1
        if rule in GPU_RULES and (compute.device == "cuda" or (compute.device == "auto" and is_full)):
            return CPUS_PER_GPU * processes, processes
        return (4 if is_full else 2) * processes, 0
