"""From a trial to the course that trains it."""

from benchmarks.errors import InputError
from benchmarks.hardware import Hardware
from benchmarks.places import Places
from benchmarks.training.courses import Course, Epochs, OneShot, Rounds
from benchmarks.training.learner import Learner
from benchmarks.trial import Trial

_COURSES = {"fixed": Epochs, "roulette": Epochs, "one-shot": OneShot, "resampling": Rounds}


def start(trial: Trial, places: Places, hardware: Hardware) -> Course:
    hardware.configure()
    if trial.task.dataset.prepare(places) != trial.data:
        raise InputError(
            f"the data of task {trial.task.name!r} on this worker is not the data that the run "
            "began with. Give every node the same files, and leave them unchanged during a run."
        )
    learner = Learner(trial, places, hardware)
    if trial.task.compile or hardware.gpus:
        learner.warm_up()
    return _COURSES[trial.mode.kind](trial, learner, places)
