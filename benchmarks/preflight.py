"""Trying a suite's plug-ins, data, models and optimizers before any trial is scheduled."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from benchmarks.errors import InputError, unknown
from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.plugins import blaming, load_plugin
from benchmarks.revisions import Traits
from benchmarks.runtime import Runtime
from benchmarks.suite import SuiteFile
from benchmarks.task import Task
from benchmarks.training.cost import counting_products, effort
from benchmarks.training.trainer import Trainer
from benchmarks.workloads.batches import Sampling
from benchmarks.workloads.fingerprint import digest_of
from benchmarks.workloads.workload import UNPAIRED
from roulette_core import Direction, has_evaluation_weights
from roulette_core.batch_statistics import tracking_norms
from roulette_core.optimizers.building import check_arguments
from roulette_core.optimizers.capabilities import parameters_of

_TRIED_EXAMPLES = 2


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
    traits: Mapping[str, Traits]
    """By mode."""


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
                for member in variant.strategy.members(paths):
                    with blaming(mode.optimizer):
                        check_arguments(member, torch.nn.Identity())


def preflight(file: SuiteFile, paths: Paths) -> dict[str, Prepared]:
    """Prepare each task's data, and build its model and optimizers."""
    return {task.name: _prepared(file, index, paths) for index, task in enumerate(file.suite.tasks)}


def _prepared(file: SuiteFile, index: int, paths: Paths) -> Prepared:
    suite, task = file.suite, file.suite.tasks[index]
    with _at(file, "tasks", index):
        fingerprint = task.prepare(paths)
        plain = task.model_copy(update={"precision": "fp32", "compile": False})
        workload = plain.open(paths, suite.seeds[0], torch.device("cpu"))
        with blaming(f"trying a batch on {_parts(task)}"):
            trainer = Trainer(workload, plain, suite.modes[0], suite.seeds[0], Runtime())
            if task.workload:
                _check_own_workload(trainer, fingerprint)
            products = _try_the_workload(trainer)
        task = _with_direction(task, workload.directions)
        suite.modes[0].strategy.grouping(trainer)
    traits = {}
    for number, mode in enumerate(suite.modes):
        with _at(file, "modes", number), blaming(mode.optimizer):
            for variant in _variants(file, mode, task):
                traits[mode.name] = _try_a_mode(variant, trainer, paths)
    work = effort(trainer.budget, task.batch_size, products)
    return Prepared(task, workload.directions, fingerprint, work, traits)


def _check_own_workload(trainer: Trainer, fingerprint: str) -> None:
    workload = trainer.workload
    workload.check_data()
    if workload.fingerprint() != fingerprint:
        raise InputError(f"its examples differ when it is built again, {UNPAIRED}")
    if workload.build_model() is trainer.model:
        raise InputError(
            "`model` gives the same model each time, so every seed would start from the same "
            "weights. Build it there, as `model=lambda: Net()` does"
        )


def _try_the_workload(trainer: Trainer) -> float:
    """Raise now what it would in every trial. Gives the multiplications per example."""
    sampling = trainer.sampling
    if sampling.batch_size > _TRIED_EXAMPLES:
        # A few examples spare the memory, but a loss that compares them may need the whole batch.
        with contextlib.suppress(Exception):
            return _try_a_batch(trainer, replace(sampling, batch_size=_TRIED_EXAMPLES))
    return _try_a_batch(trainer, sampling)


@torch.enable_grad()
def _try_a_batch(trainer: Trainer, sampling: Sampling) -> float:
    workload, model, metric = trainer.workload, trainer.model, trainer.recipe.metric
    trainer.sampling = sampling
    batch, _ = next(workload.batches(sampling, 0))
    before = digest_of(batch)
    model.train()
    with counting_products(model) as products:
        loss = trainer.loss(batch)
    if loss.requires_grad:
        loss.backward()
    if all(weight.grad is None for weight in model.parameters()):
        raise InputError("the loss has no gradient with respect to the model's weights")
    model.zero_grad()
    if workload.lists_its_metrics:
        trainer.evaluate("val", metric, most=1).compute()
        return sum(products) / sampling.batch_size
    for name in [name for name in workload.splits if name != "train"]:
        with blaming(f"evaluating `{name}`"):
            scores = _first_scores(trainer, name)
        if metric not in scores:
            raise InputError(f"`{name}` has no such metric: {unknown('metric', metric, scores)}")
    _refuse_changed(batch, before)
    return sum(products) / sampling.batch_size


@torch.no_grad()
def _first_scores(trainer: Trainer, split: str) -> dict[str, float]:
    """Of the untrained model. Only their names are used, so nothing is learnt of a test set."""
    batches = trainer.workload.splits[split].evaluation(trainer.sampling)
    batch, weight = next((one for one in batches if one[1]), (None, 0))
    before, evaluation = digest_of(batch), trainer.workload.evaluation()
    trainer.model.eval()
    evaluation.update(trainer.model, batch, weight)
    _refuse_changed(batch, before)
    with warnings.catch_warnings(action="ignore"):  # Such as that one batch lacks a class.
        return evaluation.compute()


def _refuse_changed(batch: Any, before: str) -> None:
    if digest_of(batch) != before:
        raise InputError(
            "the model, the loss or a metric changes a batch's tensors in place, and a batch is "
            "used more than once. Write `x = x / 255` and not `x /= 255`"
        )


def _with_direction(task: Task, directions: Mapping[str, Direction]) -> Task:
    declared = None if task.score else directions.get(task.metric)
    if declared is None and task.direction is None:
        raise InputError(
            f"is a higher or a lower {task.metric!r} better? Give the task a `direction`"
        )
    if task.direction not in (None, declared or task.direction):
        raise InputError(f"the workload says that the direction of {task.metric!r} is {declared}")
    return task.model_copy(update={"direction": task.direction or declared})


def _try_a_mode(mode: Mode, trainer: Trainer, paths: Paths) -> Traits:
    model, strategy = trainer.model, mode.strategy
    try:
        mode.check_budget(trainer.recipe, trainer.budget)
    except ValueError as error:
        raise InputError(str(error)) from None
    weights = {weight for weight in model.parameters() if weight.requires_grad}
    holds_all, is_scored_apart = True, False
    for member in strategy.members(paths):
        optimizer = strategy.build(member, trainer)
        holds_all &= weights <= set(parameters_of(optimizer))
        is_scored_apart |= has_evaluation_weights(optimizer)
    return Traits(
        clips_weights_not_held=bool(trainer.recipe.clip_norm) and not holds_all,
        convolutions=any(isinstance(one, nn.modules.conv._ConvNd) for one in model.modules()),
        narrow_channels_last=trainer.workload.gave_up_channels_last,
        norms_scored_apart=is_scored_apart and not mode.average and bool(tracking_norms(model)),
        **strategy.traits(),
    )


def _variants(file: SuiteFile, mode: Mode, task: Task) -> list[Mode]:
    return [
        mode.on_task(task.name, point) for point in file.suite.search_points(mode).values() or [{}]
    ]


def _parts(task: Task) -> str:
    model = task.model and task.model.name
    named = {"workload": task.workload, "model": model, "loss": task.loss, "score": task.score}
    return " and ".join(f"{part} {name}" for part, name in named.items() if name)


@contextlib.contextmanager
def _at(file: SuiteFile, section: str, index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(file.document.message((section, index), str(error))) from error
