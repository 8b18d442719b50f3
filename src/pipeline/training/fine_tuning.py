"""Starting a network from a trained model's weights, under other classes or another instance method."""

import logging
from pathlib import Path

from pipeline.datasets.formats.text import fold
from pipeline.errors import reading
from pipeline.inference.card import read_card
from pipeline.inference.weights import load_network
from pipeline.models.segmentor import Segmentor
from pipeline.progress import ANNOUNCE
from pipeline.records.labels import LabelSet

log = logging.getLogger(__name__)


class StartingModel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.card = read_card(folder)
        self.network = load_network(folder)

    def copy_into(self, network: Segmentor, labels: LabelSet) -> None:
        """A class that it knows by name keeps its row of the last layer. The others start afresh."""
        known = {fold(name): row for row, name in enumerate(self.card.labels.names)}
        rows = {row: known[fold(name)] for row, name in enumerate(labels.names) if fold(name) in known}
        with reading(self.folder, "Delete that folder, and check the model that `start_from` names."):
            network.backbone.load_state_dict(self.network.backbone.state_dict())
            self._copy_semantic_head(network, rows)
            if type(network.instance_head) is type(self.network.instance_head):
                network.instance_head.load_state_dict(self.network.instance_head.state_dict())
        log.log(ANNOUNCE, "Fine-tuning a model that knows %d of these %d classes", len(rows), len(labels.names))

    def _copy_semantic_head(self, network: Segmentor, rows: dict[int, int]) -> None:
        """`rows` maps the new classifier's rows to the old one's."""
        head = network.semantic_head
        weights = self.network.semantic_head.state_dict()
        last = next(name for name, module in head.named_modules() if module is head.classifier)
        for name, fresh in head.classifier.state_dict(prefix=f"{last}.").items():
            fresh[list(rows)] = weights[name][list(rows.values())]
            weights[name] = fresh
        head.load_state_dict(weights)
