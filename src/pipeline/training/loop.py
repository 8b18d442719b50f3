"""The training loop: steps, curves, validation rounds and checkpoints."""

import logging
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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

CURVE_POINTS = 2000
MAX_BAD_STEPS = 25  # in a row; fp16's loss scale needs up to 16 to settle
TIMED_STEPS = 10
ANNOUNCE_SECONDS = 60


@dataclass(frozen=True)
class Loop:
    learner: Learner
    batches: Batches
    validators: Sequence[Validator]
    checkpoint: Path
    checkpoint_seconds: float
    events: Path  # TensorBoard's folder

    def run(self) -> Progress:
        """Continues from the checkpoint if there is one, and ends as an uninterrupted run would."""
        progress = resume(self.checkpoint, self.learner)
        if progress.step:
            log.log(ANNOUNCE, "Resuming at step %d of %d", progress.step, self.batches.steps)
        with SummaryWriter(str(self.events), purge_step=progress.step + 1, flush_secs=10) as writer:
            self._train(progress, writer)
        if progress.skipped:
            log.warning("Skipped %d steps whose loss or gradient was not finite", progress.skipped)
        if progress.best_weights:
            self.learner.network.load_state_dict(progress.best_weights)
        return progress

    def _train(self, progress: Progress, writer: SummaryWriter) -> None:
        settings, total = self.learner.settings, self.batches.steps
        rounds = {round(total * (index + 1) / settings.validations) for index in range(settings.validations)}
        clock, recent, bad_steps = _Clock(total), defaultdict(list), 0

        def record(curves: dict[str, float]) -> None:
            for name, value in curves.items():
                progress.history.append((progress.step, name, value))
                writer.add_scalar(name, value, progress.step)

        on_gpu = (
            self.learner.backend.device.type == "cuda"
        )  # on a CPU, loading threads would only take turns with torch's
        workers, whole_rooms = on_gpu * min(8, torch.get_num_threads()), self.batches.model.block_points is None
        stream = self.batches.from_step(progress.step, workers, pin=on_gpu and whole_rooms)
        for samples in progress_bar(stream, "Training", initial=progress.step, total=total):
            losses = self.learner.step(progress.step, samples)
            progress.step += 1
            progress.seconds += clock.tick(progress.step)
            bad_steps = bad_steps + 1 if losses is None else 0
            progress.skipped += losses is None
            if bad_steps == min(MAX_BAD_STEPS, total):
                raise InputError(
                    f"The loss was not finite for {bad_steps} steps in a row, up to step {progress.step}. Any "
                    f"checkpoint in {self.checkpoint.parent} is from before that. "
                    "Lower training.learning_rate, or set compute.precision to fp32."
                )

            for name, value in (losses or {}).items():
                recent[f"loss/{name}"].append(value)
            if progress.step % max(1, total // CURVE_POINTS) == 0:
                record({name: statistics.fmean(values) for name, values in recent.items()})
                record({"learning_rate": self.learner.learning_rate(progress.step - 1)})
                recent.clear()
            if progress.step in rounds:
                scores = {
                    name: value for check in self.validators for name, value in check(self.learner, progress).items()
                }
                record(scores)
                log.log(ANNOUNCE, "Step %d: %s", progress.step, ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))
                if progress.rounds_without_gain == settings.patience:
                    log.log(ANNOUNCE, "Stopping early, with the weights that scored %.3f", progress.best_score)
                    return
                clock.restart()
            if not bad_steps and clock.is_due(self.checkpoint_seconds):
                save_checkpoint(self.checkpoint, self.learner, progress)


class _Clock:
    """Times the steps, says how long the rest will take, and says when to save."""

    def __init__(self, total: int) -> None:
        self.total, self.times = total, list[float]()
        self.last = self.saved = self.announced = time.monotonic()

    def restart(self) -> None:
        self.last = time.monotonic()

    def tick(self, step: int) -> float:
        before, self.last = self.last, time.monotonic()
        self.times = [*self.times[-99:], self.last - before]
        if len(self.times) == TIMED_STEPS or (
            len(self.times) > TIMED_STEPS and self.last - self.announced > ANNOUNCE_SECONDS
        ):
            pace, self.announced = statistics.median(self.times), self.last  # the first steps compile kernels
            remaining = duration(pace * (self.total - step))
            log.log(ANNOUNCE, "Step %d of %d, %.2f s each: expected to take %s more", step, self.total, pace, remaining)
        return self.times[-1]

    def is_due(self, period: float) -> bool:
        due = self.last - self.saved >= period
        self.saved = self.last if due else self.saved
        return due
