"""Starting a network from a trained model's weights, under other classes."""

import logging
from pathlib import Path

from pipeline.datasets.formats.text import fold
from pipeline.errors import reading
from pipeline.inference.card import read_card
from pipeline.inference.weights import read_weights
from pipeline.models.base import BaseNetwork
from pipeline.progress import ANNOUNCE
from pipeline.records.labels import LabelSet

log = logging.getLogger(__name__)


def adopt_weights(network: BaseNetwork, labels: LabelSet, folder: Path) -> None:
    """A class that the model knows by name keeps its row of the last layer. The others start afresh."""
    known = {fold(name): row for row, name in enumerate(read_card(folder).labels.names)}
    rows = {row: known[fold(name)] for row, name in enumerate(labels.names) if fold(name) in known}
    last = next(name for name, module in network.named_modules() if module is network.classifier)
    with reading(folder, "Delete that folder, and check the model that `start_from` names."):
        weights = read_weights(folder)
        for name, fresh in network.classifier.state_dict(prefix=f"{last}.").items():
            fresh[list(rows)] = weights[name][list(rows.values())]
            weights[name] = fresh
        network.load_state_dict(weights)
    log.log(ANNOUNCE, "Fine-tuning a model that knows %d of these %d classes", len(rows), len(labels.names))
