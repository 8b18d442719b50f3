"""Points to blocks that fit in memory."""

from pipeline.geometry.blocks import make_blocks
from pipeline.records.scans import Blocks, Points
from pipeline.settings.preparation import BlockSettings
from pipeline.stages.worker import Worker


def make(points: Points, blocks: BlockSettings, worker: Worker) -> Blocks:
    made = make_blocks(points.xyz, blocks)
    worker.notes["blocks"] = len(made)
    return made
