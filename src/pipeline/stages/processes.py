"""Where a job's processes run: on which GPUs, side by side, and for how long under a queue."""

import logging
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.errors import InputError
from pipeline.gpus import visible_gpus
from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE

log = logging.getLogger(__name__)

OWN_ALLOCATION = "SCENELIFT_OWN_ALLOCATION"  # set where Snakemake submitted this very job, and not a user's own shell
RANK, MEETING = "SCENELIFT_RANK", "SCENELIFT_MEETING"
LAST_SHARE, LAST_SECONDS = 0.05, (20, 600)  # of a job's time, kept for its last step and checkpoint


def rank() -> int:
    return int(os.environ.get(RANK, "0"))


@contextmanager
def own_gpus(job: Job) -> Iterator[None]:
    """On a machine with more GPUs than the job needs, it waits for free ones and sees only those."""
    needed = job.usable_gpus
    shares_machine = OWN_ALLOCATION not in os.environ and not rank()
    with ExitStack() as held:
        if needed and shares_machine and len(visible_gpus()) > needed:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(_lease(visible_gpus(), needed, held))
        yield


def _lease(gpus: list[str], needed: int, held: ExitStack) -> list[str]:
    is_first_try = True
    while True:
        taken = []
        for gpu in gpus:
            with suppress(Timeout):
                held.enter_context(
                    FileLock(Path(tempfile.gettempdir(), f"scenelift-{os.getuid()}-{gpu}.lock"), timeout=0)
                )
                taken.append(gpu)
            if len(taken) == needed:
                return taken
        held.close()  # or two jobs could each hold half of what they need
        if is_first_try:
            log.log(ANNOUNCE, "Waiting for a free GPU")
        is_first_try = False
        time.sleep(1 + os.getpid() % 10 / 10)


@contextmanager
def helpers(count: int, threads: int) -> Iterator[Path]:
    """Starts this job `count` more times, and yields a file at which all meet. None outlives another's failure."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        shared = {MEETING: f"{folder}/meeting", "OMP_NUM_THREADS": str(threads)}
        for number in range(1, count + 1):
            environment = os.environ | shared | {RANK: str(number)}
            helper = running.enter_context(subprocess.Popen(sys.orig_argv, stdin=subprocess.PIPE, env=environment))
            threading.Thread(target=_fail_with, args=(helper,), daemon=True).start()
        yield Path(shared[MEETING])


def _fail_with(helper: subprocess.Popen[bytes]) -> None:
    if status := helper.wait():
        log.error("Error: one of the training processes ended with status %d. Run again to resume.", status)
        os._exit(1)


def follow_first() -> Path:
    """In a helper: end when the first process does, even if that is killed. Returns the file at which to meet."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
    return Path(os.environ[MEETING])


def deadline() -> float:
    """The `time.monotonic` at which to save and stop, a little before SLURM would end this job."""
    if OWN_ALLOCATION not in os.environ:
        return math.inf
    command = ["squeue", "--noheader", "--format=%L", "--jobs", os.environ["SLURM_JOB_ID"]]
    answer = subprocess.run(command, capture_output=True, text=True).stdout  # days-hours:minutes:seconds
    if not (parts := re.findall(r"\d+", answer)):
        return math.inf
    left = sum(int(part) * unit for part, unit in zip(parts[::-1], (1, 60, 3600, 86400), strict=False))
    margin = min(max(LAST_SHARE * left, LAST_SECONDS[0]), LAST_SECONDS[1])
    return time.monotonic() + left - margin


def requeue() -> None:
    """SLURM ends this job and queues it again, which Snakemake sees as the same job still running."""
    if not subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode:
        time.sleep(LAST_SECONDS[1])
    raise InputError("The time limit is near, and SLURM did not requeue this job. Run again to resume the training.")
