"""Finding the state that plug-ins keep outside their `state_dict()`.

A checkpoint holds a digest of all that a plug-in can reach. If loading the checkpoint does not
bring that back, the trial could not go on as it would have, and so starts again.
"""

import hashlib
import inspect
import itertools
import logging
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

_PLAIN = (bool, int, float, str, bytes, np.generic, type(None))
_DATA = (*_PLAIN, list, tuple, set, deque, Mapping, np.ndarray, torch.Tensor, Iterator)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
_TORCHS_OWN = ("_optimizer_", "_zero_grad_profile_name", "_warned_", "_accelerator_", "defaults")
_MOST_DEPTH = 64


def digests(
    model: nn.Module,
    loss: Callable[..., Any] | None,
    optimizers: Mapping[str, Optimizer],
    factories: Iterable[Callable[..., Any]],
) -> dict[str, str]:
    """By name: each attribute of the plug-in optimizers, the data in their classes and modules,
    the counters and unsaved buffers of the model, and the counters of the loss."""
    named: dict[str, Any] = {f"the loss's {key}": value for key, value in _counters(loss).items()}
    for name, optimizer in optimizers.items():
        named |= {f"{name}.{key}": value for key, value in _attributes(optimizer).items()}
    for owner in _owners([*factories, *map(type, optimizers.values())]):
        title = owner.__name__ if isinstance(owner, type) else "the global"
        named |= {f"{title} {key}": value for key, value in _data_in(owner).items()}
    for path, layer in model.named_modules():
        counters = {k: v for k, v in vars(layer).items() if type(v) in (int, float)}
        unsaved = {key: layer._buffers[key] for key in layer._non_persistent_buffers_set}
        named |= {f"the model's {path}.{k}": v for k, v in (counters | unsaved).items()}
    for path, weight in model.named_parameters():
        if own := {
            k: v for k, v in vars(weight).items() if isinstance(v, int | float | torch.Tensor)
        }:
            named[f"the attributes of {path}"] = own
    known = {id(one): path for path, one in (*model.named_modules(), *model.named_parameters())}
    return {name: _digest(named[name], name, known) for name in sorted(named)}


def refuse_lost_state(saved: Mapping[str, str], loaded: Mapping[str, str]) -> None:
    if lost := sorted(name for name in {*saved, *loaded} if saved.get(name) != loaded.get(name)):
        raise ValueError(f"a plug-in keeps state outside its state_dict(): {', '.join(lost[:3])}")


def _counters(function: Any) -> dict[str, Any]:
    """The numbers that it can reach in one step. All that it can reach may be a whole data set."""
    if inspect.isfunction(function):
        found = inspect.getclosurevars(function)
        reached = {**found.globals, **found.nonlocals, **vars(function)}
    else:
        reached = getattr(getattr(function, "__self__", function), "__dict__", {})

    def is_counter(value: Any) -> bool:
        if isinstance(value, list | dict):
            items = value.values() if isinstance(value, dict) else value
            return all(isinstance(item, int | float) for item in items)
        is_scalar = isinstance(value, torch.Tensor) and value.numel() == 1
        return is_scalar or isinstance(value, int | float | itertools.count)

    return {key: value for key, value in reached.items() if is_counter(value)}


def _owners(plugins: Iterable[Any]) -> set[Any]:
    """The classes and modules in which plug-ins may keep state. torch's own keep none."""
    found = {one for plugin in plugins for one in getattr(plugin, "__mro__", [plugin])}
    own = [one for one in found if one.__module__.partition(".")[0] not in ("torch", "builtins")]
    modules = {sys.modules.get(one.__module__) for one in own if one.__module__ != "__main__"}
    return {one for one in own if isinstance(one, type)} | (modules - {None})


def _data_in(owner: Any) -> dict[str, Any]:
    home = getattr(owner, "__module__", owner.__name__)
    return {
        key: value
        for key, value in vars(owner).items()
        if not key.startswith("__")
        and (isinstance(value, _DATA + _GENERATORS) or type(value).__module__ == home)
        and not isinstance(value, str)  # often a path, which differs between nodes
    }


def _attributes(value: Any) -> dict[str, Any]:
    skipped = _TORCHS_OWN if isinstance(value, Optimizer) else ()
    return {key: item for key, item in vars(value).items() if not key.startswith(skipped)}


def _digest(value: Any, place: str, known: dict[int, str], depth: int = 0) -> str:
    """`known` names what has been met, so that two names for one list must be so again."""
    if isinstance(value, _PLAIN) or depth > _MOST_DEPTH:
        return repr(value)
    if id(value) in known:
        return known[id(value)]
    if isinstance(value, torch.Tensor):
        content = value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8).numpy()
        return f"{value.dtype} {hashlib.sha256(content.data).hexdigest()}"
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.tobytes()).hexdigest()
    parts = _parts(value)
    if isinstance(value, list | dict | Optimizer) or (parts and hasattr(value, "__dict__")):
        known[id(value)] = place
    keyed = {_digest(key, place, known, depth + 1): item for key, item in parts.items()}
    found = [
        (key, _digest(keyed[key], f"{place}.{key}", known, depth + 1)) for key in sorted(keyed)
    ]
    return hashlib.sha256(repr(found).encode()).hexdigest()


def _parts(value: Any) -> Mapping[Any, Any]:
    match value:
        case Mapping():
            return value
        case set() | frozenset():
            return dict.fromkeys(value)
        case list() | tuple() | deque():
            return dict(enumerate(value))
        case torch.Generator():
            return {"": value.get_state()}
        case random.Random():
            return {"": repr(value.getstate())}
        case np.random.RandomState():
            return {"": value.get_state()}
        case np.random.Generator():
            return {"": repr(value.bit_generator.state)}
        case type() | logging.Logger() | torch.utils.hooks.RemovableHandle():
            return {}
    if inspect.isfunction(value):
        return dict(inspect.getclosurevars(value).nonlocals)
    if inspect.ismodule(value) or inspect.isroutine(value):
        return {}
    # What cannot be looked into, such as a generator, shows its address and so never matches.
    return _attributes(value) if hasattr(value, "__dict__") else {"": repr(value)}
