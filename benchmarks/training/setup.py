"""From a trial to the strategy that trains it."""

from collections.abc import Callable

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.training.courses import Epochs, OneShot, Rounds, Strategy
from benchmarks.training.trainer import Trainer
from benchmarks.trial import Trial

_COURSES = {"fixed": Epochs, "roulette": Epochs, "one-shot": OneShot, "resampling": Rounds}


def start(
    trial: Trial, paths: Paths, runtime: Runtime, on_progress: Callable[[], None] = lambda: None
) -> Strategy:
    """`on_progress` is called after each step and each evaluation batch, once this has returned."""
    runtime.configure()
    if trial.task.prepare(paths) != trial.data:
        raise InputError(
            f"the data of task {trial.task.name!r} on this worker is not the data that the run "
            "began with. Give every node the same files, and leave them unchanged during a run."
        )
    trainer = Trainer(trial, paths, runtime)
    if trial.task.compile or runtime.gpus:
        trainer.warm_up()
    trainer.on_progress = on_progress
    return _COURSES[trial.mode.kind](trial, trainer, paths)
