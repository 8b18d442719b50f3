"""Recorded frames, or the scan alone, to the chosen cameras with their colour and depth."""

from pathlib import Path

from pipeline.lifting.views import choose_views, placed_frames
from pipeline.planning.jobs import Job
from pipeline.records.scans import Scan
from pipeline.records.views import View
from pipeline.settings.preparation import ViewSettings
from pipeline.stages.running import dataset_of, for_each_scene
from pipeline.store.artifacts import Notes, load

OVERLAYS = Path("logs/misaligned")


def run(job: Job) -> None:
    dataset, settings = dataset_of(job), job.setting("views", ViewSettings)

    def work(scene: str, inputs: dict[str, Path]) -> tuple[list[View], Notes]:
        scan, virtual = load(inputs["scan"], Scan), settings.virtual or dataset.files(scene).frames is None
        overlay = OVERLAYS / f"{scene}.jpg"
        frames = None if virtual else placed_frames(scan, dataset.frames(scene), dataset.settings.frames, overlay)
        chosen = choose_views(scan, frames, settings)
        skipped = {"dropped_virtual_views" if virtual else "skipped_frames": chosen.skipped}
        return chosen.views, {"views": len(chosen.views), "virtual": virtual, **skipped}

    for_each_scene(job, work)
