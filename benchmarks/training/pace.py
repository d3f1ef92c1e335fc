"""What a trial will cost, from timing a few of its steps."""

import contextlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.training.setup import start
from benchmarks.training.trainer import Trainer

if TYPE_CHECKING:
    from benchmarks.trial import Trial

_STEP_SECONDS, _VALIDATION_SECONDS = 0.6, 3.0
_UNTIMED, _FEWEST_TIMED = 2, 3
_FINAL_PASSES = 3  # Validation again, and the test set at the best weights and at the last.


@dataclass(frozen=True)
class Pace:
    setup_seconds: float
    step_seconds: float
    """The mean over the mode's members."""
    validation_seconds: float
    trial_seconds: float
    """With all scouts and the final scores, if it does not stop early."""
    peak_memory_bytes: int


class _EnoughError(Exception):
    pass


def measure_pace(trial: Trial, paths: Paths, runtime: Runtime) -> Pace:
    began = time.perf_counter()
    strategy = start(trial, paths, runtime)
    setup, trainer, spec = time.perf_counter() - began, strategy.trainer, trial.mode.strategy
    budget = trainer.budget
    trainer.budget = replace(budget, steps=10**9, eval_every=10**9, batches_per_epoch=None)
    step_seconds = []
    for member in strategy.members.values():
        trainer.model.load_state_dict(strategy.best.weights)
        optimizer = spec.build(member, trainer)
        work = partial(trainer.train, optimizer, 1)
        step_seconds.append(_tick_seconds(trainer, work, _STEP_SECONDS / len(strategy.members))[0])
        trainer.memory.sample(trainer.model, optimizer)
        trainer.rewind()
    validation = _validation_seconds(trainer)
    step, evaluations = statistics.fmean(step_seconds), trial.task.evaluations
    whole = spec.intervals(evaluations) * (budget.steps / evaluations * step + validation)
    final = (_FINAL_PASSES if trial.scores_test else 1) * validation
    return Pace(setup, step, validation, setup + whole + final, trainer.memory.peak_bytes)


def _validation_seconds(trainer: Trainer) -> float:
    for _ in range(2):  # The first pass chooses kernels.
        began = trainer.runtime.now()
        per_batch, was_cut = _tick_seconds(trainer, trainer.validate, _VALIDATION_SECONDS)
        if was_cut:
            batches = trainer.workload.splits["val"].evaluation(trainer.sampling)
            return per_batch * sum(1 for _ in batches)
    return trainer.runtime.now() - began


def _tick_seconds(trainer: Trainer, work: Callable[[], object], most: float) -> tuple[float, bool]:
    """The seconds from one report of progress to the next, and whether `work` was cut short."""
    ticks: list[float] = []

    def tick() -> None:
        ticks.append(trainer.runtime.now())
        if len(ticks) >= _UNTIMED + _FEWEST_TIMED and ticks[-1] - ticks[_UNTIMED - 1] > most:
            raise _EnoughError

    trainer.on_progress = tick
    with contextlib.suppress(_EnoughError):
        work()
        return 0.0, False
    return (ticks[-1] - ticks[_UNTIMED - 1]) / (len(ticks) - _UNTIMED), True
