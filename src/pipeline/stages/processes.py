"""Where a job's processes run: on which cards, side by side, and for how long under a queue."""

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
from pipeline.planning.cards import GPU_RULES, visible_cards
from pipeline.planning.jobs import Job
from pipeline.progress import ANNOUNCE

log = logging.getLogger(__name__)

OWN_ALLOCATION = "SCENELIFT_OWN_ALLOCATION"  # set where Snakemake submitted this very job, and not a user's own shell
RANK, MEETING = "SCENELIFT_RANK", "SCENELIFT_MEETING"
LAST_SHARE, LAST_SECONDS = 0.05, (20, 600)  # of a job's time, kept for its last step and checkpoint


def rank() -> int:
    return int(os.environ.get(RANK, "0"))


@contextmanager
def own_cards(job: Job) -> Iterator[None]:
    """On a machine with more cards than the job needs, it waits for free ones and sees only those."""
    needed = job.compute.processes if job.rule == "train" else 1
    shares_machine = job.rule in GPU_RULES and job.compute.device != "cpu" and OWN_ALLOCATION not in os.environ
    with ExitStack() as held:
        if shares_machine and not rank() and len(visible_cards()) > needed:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(_lease(visible_cards(), needed, held))
        yield


def _lease(cards: list[str], needed: int, held: ExitStack) -> list[str]:
    is_first_try = True
    while True:
        taken = []
        for card in cards:
            with suppress(Timeout):
                held.enter_context(
                    FileLock(Path(tempfile.gettempdir(), f"scenelift-{os.getuid()}-{card}.lock"), timeout=0)
                )
                taken.append(card)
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
    parts = re.findall(
        r"\d+", subprocess.run(command, capture_output=True, text=True).stdout
    )  # days-hours:minutes:seconds
    left = sum(int(part) * unit for part, unit in zip(parts[::-1], (1, 60, 3600, 86400), strict=False))
    return (
        time.monotonic() + left - min(max(LAST_SHARE * left, LAST_SECONDS[0]), LAST_SECONDS[1]) if parts else math.inf
    )


def requeue() -> None:
    """SLURM ends this job and queues it again, which Snakemake sees as the same job still running."""
    if not subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode:
        time.sleep(LAST_SECONDS[1])
    raise InputError("The time limit is near, and SLURM did not requeue this job. Run again to resume the training.")
