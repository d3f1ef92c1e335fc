"""Which learning rates a suite leaves unstated, and where the search for each starts."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks import builtin
from benchmarks.builtin.member_modes import lr_range, lr_search
from benchmarks.errors import InputError
from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin, load_plugin
from benchmarks.search import LR_KEYS, Range
from benchmarks.suite.loading import SuiteFile


def with_default_searches(file: SuiteFile, paths: Paths) -> SuiteFile:
    """With each mode's `search` as the default tuning takes it. Imports the suite's optimizers."""
    if not file.suite.searches_by_default:
        return file
    modes = []
    for index, mode in enumerate(file.suite.modes):
        try:
            modes.append(mode.model_copy(update={"search": _search(file, index, paths)}))
        except InputError as error:
            raise InputError(file.document.message(("modes", index), str(error))) from error
    return replace(file, suite=file.suite.model_copy(update={"modes": tuple(modes)}))


def swallowed_keys(mode: Mode, paths: Paths) -> list[str] | None:
    """The searched keys that vanish into a plug-in's `**kwargs`. None if the mode is no plug-in."""
    if not is_plugin(mode.optimizer):
        return None
    named = {parameter.name for parameter in next(_signatures(mode, paths))}
    arguments = [key for key in mode.search if not key.startswith("schedule.")]
    return [key for key in arguments if key.removeprefix("args.") not in named]


def _search(file: SuiteFile, index: int, paths: Paths) -> dict[str, Range]:
    mode, written = file.suite.modes[index], file.written("modes", index)
    if written.get("search") == {}:
        return {}
    if _states_lr([written.get("args"), written.get("grid")]):
        return {key: span for key, span in mode.search.items() if key not in LR_KEYS}
    if not mode.search.keys().isdisjoint(LR_KEYS):
        return mode.search
    return _usual_search(mode, paths) | mode.search


def _states_lr(settings: Any) -> bool:
    """At any depth, since scaling a pool would change the learning rate given to a member."""
    if isinstance(settings, dict):
        return any(key in LR_KEYS or _states_lr(value) for key, value in settings.items())
    return isinstance(settings, list) and any(map(_states_lr, settings))


def _usual_search(mode: Mode, paths: Paths) -> dict[str, Range]:
    if is_plugin(mode.optimizer):
        return _around_its_default(mode, paths)
    for known in builtin.definitions("modes").values():
        if known.get("optimizer") == mode.optimizer and "lr" in known.get("search", ()):
            return {"lr": Range.model_validate(known["search"]["lr"])}
    return {key: Range.model_validate(span) for key, span in lr_search(mode.optimizer).items()}


def _around_its_default(mode: Mode, paths: Paths) -> dict[str, Range]:
    """Empty for a plug-in that takes no learning rate, or that chooses its own."""
    usual = Range(loguniform=lr_range(mode.optimizer.rpartition(":")[2].lower()))
    for parameters in _signatures(mode, paths):
        for parameter in parameters:
            if parameter.name in LR_KEYS:
                default = parameter.default
                if isinstance(default, int | float) and default > 0:
                    return {parameter.name: Range(loguniform=(default / 10, default * 10))}
                return {} if default is None else {parameter.name: usual}
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            # A class that inherits straight from Optimizer keeps its `**kwargs` for itself.
            return {"lr": usual} if "defaults" in (one.name for one in parameters) else {}
    return {"lr": usual}


def _signatures(mode: Mode, paths: Paths) -> Iterator[list[inspect.Parameter]]:
    """The plug-in's parameters, then those of each base class that `**kwargs` may go on to."""
    plugin = load_plugin(mode.optimizer, paths)
    definers = [base for base in getattr(plugin, "__mro__", ())[:-1] if "__init__" in vars(base)]
    for definer in definers or [plugin]:
        yield list(inspect.signature(definer).parameters.values())
