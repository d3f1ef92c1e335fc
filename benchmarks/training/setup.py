"""From a trial to the strategy that trains it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.training.strategies import Strategy
from benchmarks.training.trainer import Trainer

if TYPE_CHECKING:
    from benchmarks.trial import Trial


def start(
    trial: Trial, paths: Paths, runtime: Runtime, on_progress: Callable[[], None] = lambda: None
) -> Strategy:
    """`on_progress` is called after each step and each evaluation batch, once this has returned."""
    task = trial.task
    runtime.configure(task.precision)
    workload = task.open(paths, trial.seed, runtime.device)
    if workload.fingerprint() != trial.data:
        raise InputError(
            f"the data of task {task.name!r} on this worker is not the data that the run "
            "began with. Give every node the same files, and leave them unchanged during a run."
        )
    trainer = Trainer(workload, task, trial.mode, trial.seed, runtime)
    if task.compile or runtime.gpus:
        trainer.warm_up()
    strategy = trial.mode.strategy.start(trainer, paths)
    strategy.scores_test, trainer.on_progress = trial.scores_test, on_progress
    return strategy
