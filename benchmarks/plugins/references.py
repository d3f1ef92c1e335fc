"""Turning the classes and functions in a suite's dict into references, like import paths."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from benchmarks.errors import InputError
from benchmarks.plugins.objects import Objects
from benchmarks.suite.document import MOST_DEPTH, Place

_TAKE_PLUGINS = (
    ("tasks", "workload"),
    ("tasks", "model"),
    ("tasks", "model", "name"),
    ("tasks", "loss"),
    ("tasks", "score"),
    ("tasks", "dataset", "loader"),
    ("modes",),
)
_HOLD_MEMBERS = ("optimizer", "pool", "backups", "candidates", "warmup_optimizer")


def with_references(suite: Mapping[str, Any]) -> tuple[dict[str, Any], Objects]:
    """A copy of the suite that names each object `<python>:name`, and the objects."""
    found: dict[str, Callable[..., Any]] = {}

    def plain(value: Any, place: Place) -> Any:
        if len(place) > MOST_DEPTH:
            return value
        if isinstance(value, Mapping):
            return {key: plain(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [plain(item, (*place, index)) for index, item in enumerate(value)]
        keys = tuple(part for part in place if isinstance(part, str))
        if keys == ("tasks", "workload") and not (callable(value) or isinstance(value, str | None)):
            value = functools.partial(workload, value)
        if not callable(value):
            return value
        _check(value, place, keys)
        name = _name(value)
        taken = [reference for reference in found if reference.endswith(f":{name}")]
        new = f"<python {len(taken) + 1}>:{name}" if taken else f"<python>:{name}"
        reference = next((known for known in taken if found[known] is value), new)
        found[reference] = value
        return {"name": name, "optimizer": reference} if keys == ("modes",) else reference

    return plain(suite, ()), Objects.of(found)


def workload[T](built: T) -> T:
    """Stands for the function that built a Workload which was given as it is."""
    return built


def _check(value: Callable[..., Any], place: Place, keys: tuple[str, ...]) -> None:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)[1:]
    if keys not in _TAKE_PLUGINS and not (keys[:1] == ("modes",) and keys[-1] in _HOLD_MEMBERS):
        raise InputError(
            f"suite: {path}: a class or function can stand only where an import path can. To pass "
            "one as an argument, bind it with functools.partial."
        )
    if isinstance(value, torch.nn.Module) and keys[1:2] == ("model",):
        raise InputError(
            f"suite: {path}: each trial needs a new model. Give a function of `input_shape` and "
            "`outputs` that builds one."
        )


def _name(value: Any) -> str:
    while isinstance(value, functools.partial):
        value = value.func
    return getattr(value, "__name__", type(value).__name__).strip("<>")
