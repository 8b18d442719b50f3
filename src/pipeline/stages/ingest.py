"""Raw files to a scan."""

from pipeline.records.scans import Scan
from pipeline.stages.worker import RawScene, Worker


def make(source: RawScene, worker: Worker) -> Scan:
    scan = source.scan()
    worker.notes.update(vertices=len(scan.xyz), faces=len(scan.faces))
    return scan
