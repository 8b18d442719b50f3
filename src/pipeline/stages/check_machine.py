"""Tries a GPU before any scene is prepared, so that a wrong driver or a missing compiler shows at once."""

from pipeline.ops.readiness import check_machine
from pipeline.planning.jobs import Job
from pipeline.store.tables import write_table


def run(job: Job) -> None:
    check_machine(job.compute.device)
    write_table(job.path(job.manifest), [])
