"""Raw files to a scan's truth under one label set. Apart from the scan, it lets label sets share all else."""

from pipeline.records.labels import LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.stages.worker import RawScene, Worker


def make(source: RawScene, scan: Scan, labels: LabelSet, worker: Worker) -> Truth:
    truth = source.truth(labels, len(scan.xyz))
    worker.notes["labelled"] = float((truth.label >= 0).mean())
    return truth
