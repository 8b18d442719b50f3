"""Views to their patch maps."""

from pipeline.lifting.catalogue import EncoderSpec
from pipeline.lifting.encoders import Encoder
from pipeline.records.views import PatchMaps, View
from pipeline.stages.worker import Worker


def make(views: list[View], encoder: EncoderSpec, worker: Worker) -> PatchMaps:
    return worker.once(Encoder, encoder, worker.backend).encode([view.image for view in views])
