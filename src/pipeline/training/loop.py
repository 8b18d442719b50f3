"""The training loop: steps, curves, validation rounds and checkpoints."""

import logging
import math
import statistics
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import torch
from torch.utils.tensorboard import SummaryWriter

from pipeline.errors import InputError
from pipeline.progress import ANNOUNCE, duration
from pipeline.progress import progress as progress_bar
from pipeline.training.batches import Batches
from pipeline.training.checkpoint import Progress, resume, save_checkpoint
from pipeline.training.learner import Learner

log = logging.getLogger(__name__)

Validator = Callable[[Learner, Progress], dict[str, float]]
CURVE_POINTS = 2000  # about how many values of each loss are recorded
MAX_BAD_STEPS = 25  # in a row; fp16's loss scale needs up to 16 to settle
MAX_LOADERS = 8  # threads that prepare batches for a GPU
TIMED_STEPS = 10  # before the first estimate of the time left
RECENT_STEPS = 100  # whose median time makes an estimate
ANNOUNCE_SECONDS = 60  # between estimates


class OutOfTimeError(Exception):
    """The deadline has come, and the checkpoint holds the last step."""


class _Next(IntEnum):
    STEP = 0
    END = 1
    PAUSE = 2


@dataclass(frozen=True)
class Loop:
    learner: Learner
    batches: Batches
    validators: Sequence[Validator]
    checkpoint: Path
    checkpoint_seconds: float
    events: Path  # TensorBoard's folder
    deadline: float = math.inf  # by `time.monotonic`

    def run(self) -> Progress:
        """Continues from the checkpoint if there is one, and ends as an uninterrupted run would.

        Of several processes, the first validates, writes and decides. The others only step.
        """
        progress = resume(self.checkpoint, self.learner)
        group = self.learner.group
        with closing(_Supervisor(self, progress) if group.rank == 0 else _Follower()) as supervisor:
            for losses in self._steps(progress):
                decision = group.broadcast(supervisor.after_step(losses), self.learner.backend.device)
                if decision == _Next.PAUSE:
                    raise OutOfTimeError
                if decision == _Next.END:
                    break
        if progress.best_weights:
            self.learner.result.load_state_dict(progress.best_weights)
        return progress

    def _steps(self, progress: Progress) -> Iterator[dict[str, float] | None]:
        device = self.learner.network.backbone.device  # with its index, which other threads would not know
        on_gpu = device.type == "cuda"  # on a CPU, loading threads only take turns with torch's
        workers = min(MAX_LOADERS, torch.get_num_threads()) if on_gpu else 0
        bad_steps = 0
        for samples in self.batches.from_step(progress.step, workers, device, self.learner.group):
            losses = self.learner.step(progress.step, samples)
            progress.step += 1
            progress.skipped += losses is None
            bad_steps = bad_steps + 1 if losses is None else 0
            if bad_steps == min(MAX_BAD_STEPS, self.batches.steps):
                raise InputError(
                    f"The loss was not finite for {bad_steps} steps in a row, up to step {progress.step}. Any "
                    f"checkpoint in {self.checkpoint.parent} is from before that. "
                    "Lower training.learning_rate, or set compute.precision to fp32."
                )
            yield losses


class _Follower:
    """What a process other than the first does between steps."""

    def after_step(self, _: dict[str, float] | None) -> _Next:
        return _Next.STEP

    def close(self) -> None:
        """It has opened nothing."""


class _Supervisor(_Follower):
    """What the first process does between steps."""

    def __init__(self, loop: Loop, progress: Progress) -> None:
        self.loop = loop
        self.progress = progress
        self.total = loop.batches.steps
        validations = loop.learner.settings.validations
        self.rounds = {round(self.total * (index + 1) / validations) for index in range(validations)}
        if progress.step:
            log.log(ANNOUNCE, "Resuming at step %d of %d", progress.step, self.total)
        self.writer = SummaryWriter(str(loop.events), purge_step=progress.step + 1, flush_secs=10)
        self.bar = progress_bar((), "Training", initial=progress.step, total=self.total)
        self.clock = _Clock(self.total)
        self.recent: dict[str, list[float]] = defaultdict(list)

    def after_step(self, losses: dict[str, float] | None) -> _Next:
        self.bar.update()
        self.progress.seconds += self.clock.tick(self.progress.step)
        self._record_losses(losses or {})
        if self.progress.step in self.rounds and self._validate() == _Next.END:
            return _Next.END
        return _Next.STEP if losses is None else self._save_if_due()

    def close(self) -> None:
        self.bar.close()
        self.writer.close()
        if self.progress.skipped:
            log.warning("Skipped %d steps whose loss or gradient was not finite", self.progress.skipped)

    def _record_losses(self, losses: dict[str, float]) -> None:
        for name, value in losses.items():
            self.recent[f"loss/{name}"].append(value)
        if self.progress.step % max(1, self.total // CURVE_POINTS) == 0:
            self._record({name: statistics.fmean(values) for name, values in self.recent.items()})
            self._record({"learning_rate": self.loop.learner.learning_rate(self.progress.step - 1)})
            self.recent.clear()

    def _save_if_due(self) -> _Next:
        is_late = time.monotonic() > self.loop.deadline and self.progress.step < self.total
        if is_late or self.clock.is_due(self.loop.checkpoint_seconds):
            save_checkpoint(self.loop.checkpoint, self.loop.learner, self.progress)
        return _Next.PAUSE if is_late else _Next.STEP

    def _validate(self) -> _Next:
        learner = self.loop.learner
        progress = self.progress
        scores = {name: value for check in self.loop.validators for name, value in check(learner, progress).items()}
        self._record(scores)
        log.log(ANNOUNCE, "Step %d: %s", progress.step, ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))
        self.clock.restart()
        if progress.rounds_without_gain != learner.settings.patience:
            return _Next.STEP
        log.log(ANNOUNCE, "Stopping early, with the weights that scored %.3f", progress.best_score)
        return _Next.END

    def _record(self, curves: dict[str, float]) -> None:
        for name, value in curves.items():
            self.progress.history.append((self.progress.step, name, value))
            self.writer.add_scalar(name, value, self.progress.step)


class _Clock:
    """Times the steps, says how long the rest will take, and says when to save."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.times: deque[float] = deque(maxlen=RECENT_STEPS)
        self.last = self.saved = self.announced = time.monotonic()

    def restart(self) -> None:
        self.last = time.monotonic()

    def tick(self, step: int) -> float:
        """The seconds that this step took."""
        now = time.monotonic()
        self.times.append(now - self.last)
        self.last = now
        timed = len(self.times)
        if timed == TIMED_STEPS or (timed > TIMED_STEPS and now - self.announced > ANNOUNCE_SECONDS):
            pace = statistics.median(self.times)  # not the mean, as the first steps compile kernels
            remaining = duration(pace * (self.total - step))
            log.log(ANNOUNCE, "Step %d of %d, %.2f s each: expected to take %s more", step, self.total, pace, remaining)
            self.announced = now
        return self.times[-1]

    def is_due(self, period: float) -> bool:
        if self.last - self.saved < period:
            return False
        self.saved = self.last
        return True
