"""Trying a suite's plug-ins, data, models and optimizers before any trial is scheduled."""

import contextlib
import inspect
from collections.abc import Iterator

import torch

from benchmarks.errors import InputError
from benchmarks.hardware import Hardware
from benchmarks.mode import Mode
from benchmarks.places import Places
from benchmarks.plugins import blaming, load_plugin
from benchmarks.suite import SuiteFile
from benchmarks.task import Task
from benchmarks.training.learner import Learner
from benchmarks.training.optimizers import build_member
from benchmarks.trial import Trial
from roulette_core import Member
from roulette_core.building import check_arguments


def check_plugins(file: SuiteFile, places: Places) -> None:
    """The checks that need no data, which may take long to fetch."""
    for index, task in enumerate(file.suite.tasks):
        with _at(file, "tasks", index):
            for reference in task.plugins():
                load_plugin(reference, places)
    for index, mode in enumerate(file.suite.modes):
        with _at(file, "modes", index):
            for member in _variant(file, mode, file.suite.tasks[0]).members(places):
                with blaming(mode.optimizer):
                    check_arguments(member, torch.nn.Identity())
                _check_exemption(mode, member)


def rehearse(file: SuiteFile, places: Places) -> dict[str, str]:
    """Prepare each task's data, and build its model and optimizers. Gives the fingerprints."""
    fingerprints = {}
    for index, task in enumerate(file.suite.tasks):
        with _at(file, "tasks", index):
            fingerprints[task.name] = task.dataset.prepare(places)
            plain = task.model_copy(update={"precision": "fp32", "compile": False})
            learner = Learner(
                Trial(plain, file.suite.modes[0], file.suite.seeds[0], ""), places, Hardware()
            )
            with blaming(f"scoring a batch with model {task.model.name}"):
                learner.try_a_batch()
        for number, mode in enumerate(file.suite.modes):
            with _at(file, "modes", number), blaming(mode.optimizer):
                variant = _variant(file, mode, task)
                for member in variant.members(places):
                    build_member(variant, member, learner.model)
    return fingerprints


def _variant(file: SuiteFile, mode: Mode, task: Task) -> Mode:
    """A search's first point stands for the rest."""
    points = list(file.suite.search_points(mode).values())
    return mode.on_task(task.name, points[0] if points else None)


def _check_exemption(mode: Mode, member: Member) -> None:
    if mode.decay_biases_and_norms or isinstance(member.optimizer, str):
        return
    if next(iter(inspect.signature(member.optimizer).parameters), None) == "model":
        raise InputError(
            f"{member.name} takes the model and groups its weights itself, so "
            "`decay_biases_and_norms` cannot reach it"
        )


@contextlib.contextmanager
def _at(file: SuiteFile, section: str, index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(file.document.message((section, index), str(error))) from error
