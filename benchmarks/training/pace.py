"""What a trial will cost, from timing a few of its steps."""

import contextlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.calibration import Calibration
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.training.scoring import conclude
from benchmarks.training.setup import start
from benchmarks.training.trainer import Trainer

if TYPE_CHECKING:
    from benchmarks.trial import Trial

USUAL_SECONDS = 0.6
"""For how long a mode's steps are timed."""
_VALIDATION_SECONDS = 3.0
_UNTIMED, _FEWEST_TIMED = 2, 3
_WHOLE_TRIAL_PER_SAMPLE = 4


@dataclass(frozen=True)
class Pace:
    step_seconds: float
    """The mean over the mode's members."""
    validation_seconds: float
    trial_seconds: float
    """With its set-up, all scouts and the final scores."""
    may_stop_sooner: bool
    """Whether `trial_seconds` is for a whole budget that the trial may not use."""
    peak_memory_bytes: int


class _EnoughError(Exception):
    pass


def measure_pace(
    trial: Trial,
    paths: Paths,
    runtime: Runtime,
    seconds: float = USUAL_SECONDS,
    validation: float | None = None,
) -> Pace:
    """`validation` is the seconds of a validation pass, if another mode has measured them."""
    began = time.perf_counter()
    strategy = start(trial, paths, runtime)
    setup, trainer, spec = time.perf_counter() - began, strategy.trainer, trial.mode.strategy
    budget = trainer.budget
    trainer.budget = replace(budget, steps=10**9, eval_every=10**9, batches_per_epoch=None)
    step_seconds, optimizers = [], []
    has_scouts = spec.traits().get("scouts", False)
    for member in strategy.members.values():
        trainer.model.load_state_dict(strategy.best.weights)
        optimizer = spec.build(member, trainer)
        # A roulette's idle members keep their state, and a scout that has lost does not.
        optimizers += [] if has_scouts else [optimizer]
        work = partial(trainer.train, optimizer, 1)
        step_seconds.append(_tick_seconds(trainer, work, seconds / len(strategy.members))[0])
        trainer.memory.sample(trainer.model, optimizer)
        trainer.rewind()
    is_first = validation is None
    validation = validation or _validation_seconds(trainer)
    step, evaluations = statistics.fmean(step_seconds), trial.task.evaluations
    training = spec.intervals(evaluations) * (budget.steps / evaluations * step + validation)
    # Each split but `train` is scored at the best weights, and `test` at the last ones too.
    whole = setup + training + len(trainer.workload.splits) * validation
    may_stop_sooner = bool(trial.task.early_stopping) or has_scouts
    if whole < _WHOLE_TRIAL_PER_SAMPLE * seconds:
        if is_first:  # Scoring imports libraries, which a worker does only once.
            _whole_trial_seconds(trial, paths, runtime)
        whole, may_stop_sooner = _whole_trial_seconds(trial, paths, runtime), False
    return Pace(step, validation, whole, may_stop_sooner, trainer.memory.peak_bytes)


def _whole_trial_seconds(trial: Trial, paths: Paths, runtime: Runtime) -> float:
    """Much of a very short trial goes on what lies between its steps. It never reads `test`."""
    began = time.perf_counter()
    strategy = start(replace(trial, scores_test=False), paths, runtime)
    calibration = Calibration(runtime)
    while not strategy.done:
        before = time.perf_counter()
        strategy.advance()
        calibration.sample(time.perf_counter() - before)
    for _ in range(len(strategy.trainer.workload.splits)):
        conclude(strategy)
    return time.perf_counter() - began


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
