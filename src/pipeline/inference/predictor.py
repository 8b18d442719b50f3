"""A network with all that it needs to label a prepared scene."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pipeline.devices import Backend
from pipeline.errors import reading
from pipeline.inference.card import read_card
from pipeline.inference.grouping import group_objects, scores_by_rule
from pipeline.inference.ranker import Ranker
from pipeline.inference.scene import Scene
from pipeline.inference.superpoint_voting import within_superpoints
from pipeline.inference.turning import Turning
from pipeline.inference.voting import vote
from pipeline.inference.weights import read_weights
from pipeline.models import build_model
from pipeline.records.labels import LabelSet
from pipeline.records.predictions import Prediction
from pipeline.records.scans import Blocks, Normals, Points
from pipeline.records.views import Links, PatchMaps, View
from pipeline.settings.models import GroupingSettings, ModelSettings, VotingSettings

log = logging.getLogger(__name__)

ONE_LOOK = VotingSettings()


@dataclass(frozen=True)
class Predictor:
    network: nn.Module
    settings: ModelSettings
    labels: LabelSet
    grouping: GroupingSettings
    backend: Backend
    voting: VotingSettings = ONE_LOOK
    ranker: Ranker | None = None

    @staticmethod
    def load(
        folder: Path, grouping: GroupingSettings, backend: Backend, voting: VotingSettings = ONE_LOOK
    ) -> "Predictor":
        card, ranker = read_card(folder), None
        model = card.experiment.backbone
        network = build_model(model, len(card.labels.names), card.map_channels)
        with reading(folder, "Its model.json was edited, and no longer fits its weights. Restore it."):
            network.load_state_dict(read_weights(folder))
        if grouping.scores == "learned":
            if stored := read_weights(folder, of_ranker=True):
                ranker = Ranker(**{name: values.numpy() for name, values in stored.items()})
            else:
                log.warning("The model in %s has no learned scores, so its objects are scored by rule.", folder)
        return Predictor(network.for_inference(backend), model, card.labels, grouping, backend, voting, ranker)

    def predict_prepared(
        self,
        points: Points,
        normals: Normals,
        links: Links,
        blocks: Blocks,
        maps: PatchMaps | None,
        views: Sequence[View],
    ) -> Prediction:
        """A row for each point."""
        return self.predict_points(Scene(points, normals, links, blocks, maps, views, cut_size=self.settings.cut_size))

    def predict(self, scene: Scene) -> Prediction:
        """Each of the scan's vertices takes the result of its nearest point."""
        return self.predict_points(scene).at(scene.points.nearest)

    def predict_points(self, scene: Scene) -> Prediction:
        voxel_size, has_objects = self.settings.voxel_size, np.array(self.labels.has_objects)
        network = Turning(self.network, self.voting.turns) if self.voting.turns > 1 else self.network
        votes = vote(network, scene, self.backend, self.settings.block_points)
        if self.voting.superpoints:
            votes = within_superpoints(votes, scene, voxel_size)
        scorer = self.ranker.scores if self.ranker else scores_by_rule
        objects = group_objects(
            scene.xyz, votes, has_objects, self.grouping, voxel_size, torch.get_num_threads(), scorer
        )
        return Prediction(votes.ranked, votes.probability[:, 0], objects.instance, objects.label, objects.score)
