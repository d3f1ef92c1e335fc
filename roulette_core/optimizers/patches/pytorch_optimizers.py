"""Patches to pytorch-optimizer. Each of its classes is an attribute here, patched on first use."""

import inspect
import random
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pytorch_optimizer
import torch
from torch import nn

from roulette_core.optimizers.capabilities import parameters_of
from roulette_core.optimizers.layers import hidden_weights
from roulette_core.optimizers.patches.base import Copyable, Group, evaluate, unhooked
from roulette_core.optimizers.patches.plain_layout import in_plain_layout

type Closure = Callable[[], Any]


class _Library(Copyable):
    """Goes before each of the library's classes."""

    library: Any
    wrapped: type | None = None  # the optimizer to which it passes its other arguments

    def __init__(self, params: Any, **args: Any) -> None:
        _refuse_unknown(self.library, self.wrapped, args)
        self.library.__init__(self, params, **args)

    def step(self, closure: Closure | None = None) -> Any:
        loss = evaluate(closure)
        self._library_step()
        return loss

    def _library_step(self, *closure: Closure) -> Any:
        return unhooked(self.library.step)(self, *closure)

    def state_dict(self) -> dict[str, Any]:
        return _as_data(super().state_dict())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(_from_data(state_dict))


class _ReadsLoss(_Library):
    """Without a closure these raise, or take the loss to be 0."""

    def step(self, closure: Closure) -> Any:  # type: ignore[override]
        return self._library_step(lambda: evaluate(closure).detach())


class _Draws(_Library):
    """Its draws depend on the step alone, so they resume, and leave dropout's to the seed."""

    def __init__(self, params: Any, **args: Any) -> None:
        with _seeded(0, {torch.cuda.current_device()} if torch.cuda.is_initialized() else set()):
            super().__init__(params, **args)

    def _library_step(self, *closure: Closure) -> Any:
        group = self.param_groups[0]
        group["draws"] = group.get("draws", 0) + 1
        with _seeded(group["draws"], {p.device.index for p in parameters_of(self) if p.is_cuda}):
            return super()._library_step(*closure)


class _Views(_Library):
    """These flatten a kernel by `view()`, some only with certain options."""

    def _library_step(self, *closure: Closure) -> Any:
        return in_plain_layout(self.library.step)(self, *closure)


class _OneLearningRate(_Library):
    """These estimate one step size for all groups, and read only the first group's `lr`."""

    def _library_step(self, *closure: Closure) -> Any:
        if len(lrs := {float(group["lr"]) for group in self.param_groups}) > 1:
            raise ValueError(
                f"{type(self).__name__} finds one learning rate for all weights, so its groups "
                f"cannot have {sorted(lrs)}. Give them one lr, or freeze the weights to spare."
            )
        return super()._library_step(*closure)


class _MuonFamily(_Library):
    """Splits each group into hidden matrices and the rest, which the library gives to AdamW."""

    reads_model = True

    def __init__(self, params: Any, model: nn.Module | None = None, **args: Any) -> None:
        params = list(params)
        groups = params if params and isinstance(params[0], dict) else [{"params": params}]
        hidden = set(hidden_weights([p for group in groups for p in group["params"]], model))
        split: list[Group] = []
        for group in groups:
            if "use_muon" in group:
                split.append(group)
                continue
            for use_muon in (True, False):
                if own := [p for p in group["params"] if (p in hidden) == use_muon]:
                    split.append(group | {"params": own, "use_muon": use_muon})
        super().__init__(split, **args)
        self.defaults["weight_decay"] = args.get("weight_decay", 0.0)


class _AdEMAMix(_Library):
    """With the paper's decoupled weight decay, which the library leaves off."""

    def __init__(self, params: Any, weight_decouple: bool = True, **args: Any) -> None:
        super().__init__(params, weight_decouple=weight_decouple, **args)


class _AdamMini(_Library):
    """It makes a group of each parameter. The library's default `lr` is 1, which diverges."""

    reads_model = True

    def __init__(
        self, params: Any, model: nn.Module | None = None, lr: float = 1e-3, **args: Any
    ) -> None:
        params = list(params)
        groups = params if params and isinstance(params[0], dict) else [{"params": params}]
        given = {param: group for group in groups for param in group["params"]}
        super().__init__(model or nn.ParameterList(list(given)), lr=lr, **args)
        self.defaults["weight_decay"] = args.get("weight_decay", 0.1)
        self.param_groups = [
            own | given[own["params"][0]] | {"params": own["params"]}
            for own in self.param_groups
            if own["params"][0] in given
        ]


class _SophiaH(_Library):
    is_second_order = True


class _SPlus(_Library):
    def eval(self) -> None:
        """The library raises at a weight that has had no gradient yet."""
        whole = [group["params"] for group in self.param_groups]
        for group in self.param_groups:
            group["params"] = [param for param in group["params"] if self.state.get(param)]
        try:
            self.library.eval(self)
        finally:
            for group, params in zip(self.param_groups, whole, strict=True):
                group["params"] = params


def _fourth_root(step: float) -> float:
    return step**0.25


class _ADOPT(_Library):
    """The library's default is the same function as a lambda, which cannot be pickled."""

    def __init__(self, params: Any, clip_lambda: Any = _fourth_root, **args: Any) -> None:
        super().__init__(params, clip_lambda=clip_lambda, **args)


class _SSAM(_Library):
    """It starts from a gradient, and calls the closure for a second one."""

    wrapped = torch.optim.SGD

    def step(self, closure: Closure) -> Any:  # type: ignore[override]
        loss = evaluate(closure)
        self._library_step(closure)
        return loss


class _Magma(_Library):
    """It keeps its state by each parameter's id, which a copy does not share."""

    wrapped = torch.optim.AdamW
    _state: dict[int, Any]

    def __getstate__(self) -> dict[str, Any]:
        pairs = [(p, self._state[id(p)]) for p in parameters_of(self) if id(p) in self._state]
        return super().__getstate__() | {"_state": pairs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_state": {id(p): own for p, own in state["_state"]}})


_PATCHES: dict[type, str] = {
    _ReadsLoss: "AliG EmoFact EmoLynx EmoNavi",
    _Draws: (
        "Alice Conda DASH Fira GaLore Gravity Kron Magma SaRA ScalableShampoo SophiaH SPAM SSAM"
    ),
    _OneLearningRate: "DAdaptAdaGrad DAdaptAdam DAdaptAdan DAdaptLion DAdaptSGD Prodigy",
    _MuonFamily: "AdaGO AdaMuon NorMuon",
    _AdEMAMix: "AdEMAMix",
    _AdamMini: "AdamMini",
    _SophiaH: "SophiaH",
    _SSAM: "SSAM",
    _SPlus: "SPlus",
    _ADOPT: "ADOPT",
    _Views: "AdaGO AdaMuon AdamWSN MARS Nero SaRA SCION SCIONLight",
    _Magma: "Magma",
}


@cache
def __getattr__(name: str) -> type:
    library = getattr(pytorch_optimizer, name)
    if not isinstance(library, type):
        raise AttributeError(name)
    patches = [patch for patch, names in _PATCHES.items() if name in names.split()]
    own = {"library": library, "__module__": __name__}
    return type(name, (*patches, _Library, library), own)


def _refuse_unknown(library: type, wrapped: type | None, args: dict[str, Any]) -> None:
    """The library swallows any keyword. It reads some, such as `cautious`, by name as it steps."""
    known = {
        name for kind in (library, wrapped) if kind for name in inspect.signature(kind).parameters
    }
    known -= {"params", "kwargs"}
    if args.keys() <= known:
        return
    for kind in library.__mro__:
        if kind.__module__.startswith("pytorch_optimizer.optimizer"):
            known |= set(re.findall(r"(?:group|kwargs)\.get\('(\w+)'", inspect.getsource(kind)))
    for name in sorted(args.keys() - known):
        nearest = get_close_matches(name, known, n=1)
        hint = (
            f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(sorted(known))}."
        )
        raise TypeError(f"{library.__name__} would ignore the argument {name!r}. {hint}")


@contextmanager
def _seeded(seed: int, gpus: set[int]) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(gpus):
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            for generator in (
                torch.default_generator,
                *(torch.cuda.default_generators[gpu] for gpu in gpus),
            ):
                generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def _as_data(value: Any) -> Any:
    """Some state is held in the library's own objects, which `weights_only` would not load."""
    kind = type(value)
    if isinstance(value, dict):
        return {key: _as_data(item) for key, item in value.items()}
    if kind in (list, tuple):
        return kind(map(_as_data, value))
    if kind is deque:
        return {"__deque__": _as_data(list(value)), "maxlen": value.maxlen}
    if isinstance(value, np.ndarray):
        return {"__array__": torch.tensor(value)}
    if isinstance(value, np.generic):
        return value.item()
    if not kind.__module__.startswith("pytorch_optimizer."):
        return value
    if isinstance(value, int):
        return int(value)
    return {"__object__": f"{kind.__module__}:{kind.__name__}", "vars": _as_data(vars(value))}


def _from_data(value: Any) -> Any:
    match value:
        case {"__deque__": items, "maxlen": most}:
            return deque(_from_data(items), most)
        case {"__array__": tensor}:
            return tensor.numpy(force=True)
        case {"__object__": path, "vars": attributes}:
            # A checkpoint may be a stranger's, so it can name nothing outside the library.
            if not re.fullmatch(r"pytorch_optimizer\.optimizer[.a-z_]*:\w+", path):
                raise ValueError(f"this state names {path!r}, which is not pytorch-optimizer's")
            rebuilt = object.__new__(resolve_name(path))
            vars(rebuilt).update(_from_data(attributes))
            return rebuilt
        case dict():
            return {key: _from_data(item) for key, item in value.items()}
    return type(value)(map(_from_data, value)) if type(value) in (list, tuple) else value
