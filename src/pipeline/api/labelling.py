"""One scan through the workflow's own stages."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from pipeline.api.display import HEATS, Index
from pipeline.api.inputs import Inputs
from pipeline.api.preparing import Prepared
from pipeline.api.results import Labelled
from pipeline.corrections.carrying import carry
from pipeline.corrections.classes import Classes
from pipeline.corrections.examples import Example
from pipeline.corrections.looks import looks_of
from pipeline.geometry.neighbours import tree_of
from pipeline.inference.card import read_card
from pipeline.lifting.catalogue import EncoderSpec
from pipeline.records.labels import LabelSet
from pipeline.records.regions import Regions
from pipeline.report.thumbnails import Thumbnails
from pipeline.settings.compute import ComputeSettings
from pipeline.settings.config import Config
from pipeline.stages.in_memory import InMemory
from pipeline.stages.match_words import embedded
from pipeline.stages.worker import Worker
from pipeline.store.fingerprints import signature
from pipeline.wiring.setup import Setup
from pipeline.words.matching import Contest, logits_of
from pipeline.words.vocabulary import Words

KEPT_CHOICES = 2  # of an encoder and a model, whose networks stay in memory between a program's calls


@lru_cache(maxsize=KEPT_CHOICES)
def _loaded(*choice: Hashable) -> dict[Hashable, Any]:
    """Where a worker keeps what it loads. A model counts by its files, which may change between two calls."""
    return {}


class Labeller:
    """Labels by `names`, or with the model in a folder. `encoder` reads the names, and later the queries."""

    def __init__(self, names: list[str], encoder: str, model: Path | None, compute: ComputeSettings) -> None:
        by_words = {"name": "words", "masks": model is None}  # a trained model finds its own objects
        words = Config().resolve([{"model": by_words, "encoder": {"name": encoder}}], "segment")
        self.setup = self.by_words = Setup(words, LabelSet("words", names, list(range(len(names)))), has_own_scans=True)
        self.model = model / "model" if model and (model / "model").is_dir() else model
        card = read_card(self.model) if self.model else None
        loaded = _loaded(encoder, self.model and signature([self.model.resolve()]), compute)
        self.worker = self.words_worker = Worker(compute, torch.get_num_threads(), kept=loaded)
        self.backend = self.worker.backend
        if self.model and card:
            self.setup = Setup(card.experiment, card.labels, has_own_scans=True)
            if card.experiment.trains and not card.training.get("int8"):  # 8 bits would change over 1% of its labels
                self.worker = replace(self.worker, compute=replace(compute, precision=self.backend.precision))
            self._require_sound(self.model)

    def label(
        self, inputs: Inputs, searchable: bool, examples: Sequence[Example] = (), earlier: Path | None = None
    ) -> Labelled:
        """The `examples` count only if it is `searchable`. An `earlier` result may save preparing the scan again."""
        stages = InMemory(self.setup, inputs, self.worker, model=self.model)
        if not self.setup.experiment.trains:
            return self.liken(self._by_words(inputs, stages, Prepared.of(inputs, stages, earlier)), examples)
        prediction, points, links = map(stages.get, ("prediction", "points", "links"))
        index = None
        if searchable:
            words = InMemory(self.by_words, inputs, self.words_worker)
            nearest = tree_of(words.get("points").xyz).query(points.xyz)[1]
            index = self._index(words.get("regions"), self.by_words).at(nearest)
        labels = self.setup.labels
        found = Labelled(inputs.file, inputs.scan(), labels.names, points, links.count, prediction, index)
        found = self.liken(replace(found, has_objects=labels.has_objects), examples)
        return replace(found, thumbnails=Thumbnails.of(found.prediction.instance, links, stages.get("views")))

    def liken(self, found: Labelled, examples: Sequence[Example]) -> Labelled:
        """With the examples' classes for what looks like them."""
        index = found.index
        if not examples or index is None or index.regions.appearance is None:
            return found
        logits = None
        if not self.setup.experiment.trains:
            words = self._embedded(found.classes, index.encoder, index.regions)[0]
            logits = logits_of(index.regions, words, self.setup.value("model").geometry_weight)
        classes = Classes.of(found.classes, found.has_objects)
        looks = looks_of(index.regions)
        prediction = carry(examples, found.prediction, classes, index.regions, looks, logits)
        return replace(
            found, classes=classes.names, has_objects=classes.has_objects, prediction=prediction, examples=examples
        )

    def _require_sound(self, model: Path) -> None:
        """A damaged model should show before the scan is prepared. The `predict` stage then finds it loaded."""
        experiment = self.setup.experiment
        if experiment.trains:
            from pipeline.inference.predictor import Predictor  # words do without the networks

            self.worker.once(Predictor.load, model, experiment.grouping, self.worker.backend, experiment.voting)

    def _by_words(self, inputs: Inputs, stages: InMemory, prepared: Prepared) -> Labelled:
        stages.given["regions"] = prepared.regions
        return Labelled(
            file=inputs.file,
            scan=inputs.scan(),
            classes=self.setup.labels.names,
            points=prepared.points,
            views=prepared.views,
            prediction=stages.get("prediction"),
            index=self._index(prepared.regions, self.setup),
            has_objects=self.setup.labels.has_objects,
            thumbnails=prepared.thumbnails,
            prepared=prepared,
        )

    def _index(self, regions: Regions, setup: Setup) -> Index:
        names = setup.labels.names
        words, everyday = self._embedded(names, setup.encoder_spec, regions)
        rivals = everyday + words
        heat = Contest(regions, words, everyday, setup.value("model")).heat[:HEATS] if names else None
        return Index(setup.encoder_spec, regions, rivals.names, rivals.embedding, heat)

    def _embedded(self, names: list[str], encoder: EncoderSpec, regions: Regions) -> tuple[Words, Words]:
        return self.worker.once(embedded, tuple(names), encoder, self.backend, regions.are_rendered)
