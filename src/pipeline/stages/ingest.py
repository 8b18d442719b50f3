"""Raw files to a scan, or to its truth under one label set. Apart, they let label sets share all else."""

from pathlib import Path

from pipeline.planning.jobs import Job
from pipeline.records.labels import LabelSet, Truth
from pipeline.records.scans import Scan
from pipeline.stages.running import dataset_of, for_each_scene
from pipeline.store.artifacts import Notes, load


def run(job: Job) -> None:
    dataset = dataset_of(job)

    def read_scan(scene: str, _: dict[str, Path]) -> tuple[Scan, Notes]:
        scan = dataset.scan(scene)
        return scan, {"vertices": len(scan.xyz), "faces": len(scan.faces)}

    def read_truth(scene: str, inputs: dict[str, Path]) -> tuple[Truth, Notes]:
        truth = dataset.truth(scene, job.setting("labels", LabelSet), len(load(inputs["scan"], Scan).xyz))
        return truth, {"labelled": float((truth.label >= 0).mean())}

    for_each_scene(job, read_truth if "labels" in job.settings else read_scan)
