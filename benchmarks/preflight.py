"""Trying a suite's plug-ins, data, models and optimizers before any trial is scheduled."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from benchmarks.errors import InputError
from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.plugins import blaming, load_plugin
from benchmarks.runtime import Runtime
from benchmarks.suite import SuiteFile
from benchmarks.task import Task
from benchmarks.training.effort import counting_products, effort
from benchmarks.training.optimizers import build_member
from benchmarks.training.trainer import Trainer
from benchmarks.trial import Trial
from roulette_core import Direction, Member
from roulette_core.optimizers.building import check_arguments, takes_model


@dataclass(frozen=True)
class Prepared:
    task: Task
    """With what only its workload knows filled in, such as its metric's direction."""
    directions: dict[str, Direction]
    """Of the metrics that declare one."""
    fingerprint: str
    """Of the task's data."""
    effort: float
    """Roughly how long its trials are, on a scale that serves only to rank tasks."""


def check_plugins(file: SuiteFile, paths: Paths) -> None:
    """The checks that need no data, which may take long to fetch."""
    for index, task in enumerate(file.suite.tasks):
        with _at(file, "tasks", index):
            for reference in task.plugins():
                plugin = load_plugin(reference, paths)
                if reference in (task.loss, task.score) and isinstance(plugin, type):
                    raise InputError(
                        f"{reference} is a class. Name a function of predictions and labels"
                    )
            task.identity(paths)
    for index, mode in enumerate(file.suite.modes):
        with _at(file, "modes", index):
            for variant in _variants(file, mode, file.suite.tasks[0]):
                variant.identity(paths)
                for member in variant.members(paths):
                    with blaming(mode.optimizer):
                        check_arguments(member, torch.nn.Identity())
                    _check_exemption(mode, member)


def preflight(file: SuiteFile, paths: Paths) -> dict[str, Prepared]:
    """Prepare each task's data, and build its model and optimizers."""
    prepared = {}
    for index, task in enumerate(file.suite.tasks):
        with _at(file, "tasks", index):
            fingerprint = task.prepare(paths)
            plain = task.model_copy(update={"precision": "fp32", "compile": False})
            trainer = Trainer(
                Trial(plain, file.suite.modes[0], file.suite.seeds[0], ""), paths, Runtime()
            )
            with (
                blaming(f"trying a batch on {_parts(task)}"),
                counting_products(trainer.model) as products,
            ):
                examples = trainer.try_a_batch()
            prepared[task.name] = Prepared(
                task,
                {},
                fingerprint,
                effort(task, trainer.feed.train_size, sum(products) / examples),
            )
        for number, mode in enumerate(file.suite.modes):
            with _at(file, "modes", number), blaming(mode.optimizer):
                for variant in _variants(file, mode, task):
                    for member in variant.members(paths):
                        build_member(variant, member, trainer.model)
    return prepared


def _variants(file: SuiteFile, mode: Mode, task: Task) -> list[Mode]:
    return [
        mode.on_task(task.name, point) for point in file.suite.search_points(mode).values() or [{}]
    ]


def _parts(task: Task) -> str:
    named = {"model": task.model.name, "loss": task.loss, "score": task.score}
    return " and ".join(f"{part} {name}" for part, name in named.items() if name)


def _check_exemption(mode: Mode, member: Member) -> None:
    if mode.decay_biases_and_norms or isinstance(member.optimizer, str):
        return
    if takes_model(member.optimizer):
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
