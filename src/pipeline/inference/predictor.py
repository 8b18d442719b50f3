"""A network with all that it needs to label a prepared scene."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pipeline.devices import Backend
from pipeline.errors import reading
from pipeline.inference.card import read_card, read_weights
from pipeline.inference.grouping import group_objects
from pipeline.inference.scene import Scene
from pipeline.inference.voting import vote
from pipeline.models import build_model
from pipeline.records import LabelSet, Prediction
from pipeline.settings.schema import GroupingSettings, ModelSettings


@dataclass(frozen=True)
class Predictor:
    network: nn.Module
    settings: ModelSettings
    labels: LabelSet
    grouping: GroupingSettings
    backend: Backend

    @staticmethod
    def load(folder: Path, grouping: GroupingSettings, backend: Backend) -> "Predictor":
        card = read_card(folder)
        network = build_model(card.experiment.model, len(card.labels.names), card.map_channels)
        with reading(folder, "Its model.json was edited, and no longer fits its weights. Restore it."):
            network.load_state_dict(read_weights(folder))
        return Predictor(network.for_inference(backend), card.experiment.model, card.labels, grouping, backend)

    def predict(self, scene: Scene) -> Prediction:
        """Each of the scan's vertices takes the result of its nearest point."""
        return self.predict_points(scene).at(scene.points.nearest)

    def predict_points(self, scene: Scene) -> Prediction:
        votes = vote(self.network, scene, self.backend, self.settings.block_points)
        objects = group_objects(
            scene.xyz,
            votes,
            np.array(self.labels.has_objects),
            self.grouping,
            self.settings.voxel_size,
            torch.get_num_threads(),
        )
        return Prediction(votes.ranked, votes.probability[:, 0], objects.instance, objects.label, objects.score)
