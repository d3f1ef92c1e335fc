"""The one place that turns a member into an optimizer."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from roulette_core.optimizers.capabilities import set_mode
from roulette_core.optimizers.catalogue import optimizer_class, optimizer_names
from roulette_core.optimizers.kernels import fast_kernels
from roulette_core.optimizers.loading import load_without_casting
from roulette_core.optimizers.members import Member

_LIBRARIES = ("torch", "torch_optimizer", "pytorch_ranger", "lion_pytorch", "adan_pytorch")


def build_optimizer(
    member: Member | str, params: ParamsT, model: nn.Module | None = None
) -> Optimizer:
    """Build `member` over tensors or parameter groups, patched and ready to step.

    A factory is called as `f(params, **args)`, or with the model if its first parameter is named
    `model`. The caller's groups are left as they were. Bad arguments raise a ValueError or
    TypeError that names the member.
    """
    member = Member.model_validate(member)
    try:
        optimizer = _build(member, _copy_groups(params), model)
    except TypeError as error:
        raise TypeError(f"optimizer {member.name!r}: {error}") from error
    except (ValueError, AssertionError, IndexError) as error:  # some libraries check by assert
        cause = str(error) or f"one of the arguments {member.args} is out of range"
        raise ValueError(f"optimizer {member.name!r}: {cause}") from error
    load_without_casting(optimizer)
    set_mode(optimizer, "train")
    return optimizer


def check_arguments(member: Member, model: nn.Module | None) -> None:
    """Raise now what building `member` would raise at its first turn. Runs no user's code."""
    if _library_name(member):
        build_optimizer(member, [nn.Parameter(torch.zeros(2, 2))])
        return
    assert callable(member.optimizer)
    try:
        first = _first_argument(member.optimizer, [], model)
        inspect.signature(member.optimizer).bind(first, **member.args)
    except TypeError as error:
        raise TypeError(f"optimizer {member.name!r}: {error}") from error


def takes_model(factory: Callable[..., Any]) -> bool:
    """Whether the factory is called with the model in place of the parameters."""
    return next(iter(inspect.signature(factory).parameters), None) == "model"


def _build(member: Member, params: list[Any], model: nn.Module | None) -> Optimizer:
    if name := _library_name(member):
        return _build_known(name, params, model, member.args)
    assert callable(member.optimizer)
    first = _first_argument(member.optimizer, params, model)
    optimizer = member.optimizer(first, **_copy_containers(member.args))
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"it gave a {type(optimizer).__name__}, not a torch.optim.Optimizer")
    if type(optimizer).__module__ == "torch_optimizer.lookahead":  # its state_dict raises
        wrapper: Any = optimizer
        return optimizer_class("lookahead")(wrapper.optimizer, wrapper.k, wrapper.alpha)
    return optimizer


def _build_known(
    name: str, params: list[Any], model: nn.Module | None, given: dict[str, Any]
) -> Optimizer:
    kind: Any = optimizer_class(name)
    args = {k: tuple(v) if isinstance(v, list) else v for k, v in deepcopy(given).items()}
    grouped = bool(params) and isinstance(params[0], dict)
    tensors = [param for group in params for param in group["params"]] if grouped else params
    if getattr(kind, "reads_model", False):
        args["model"] = model
    if name == "lbfgs":  # it takes one group only, and has no weight decay to tell them apart
        params = tensors
    tensors = [param[1] if isinstance(param, tuple) else param for param in tensors]
    return kind(params, **fast_kernels(kind, tensors, model, args), **args)


def _library_name(member: Member) -> str | None:
    """The catalogue's name for the member, which may be given as the library's own class."""
    if isinstance(member.optimizer, str):
        return member.optimizer
    if not isinstance(member.optimizer, type) or member.kind not in optimizer_names():
        return None
    library = member.optimizer.__module__.partition(".")[0]
    outvoted = library == "torch_optimizer" and member.kind == "radam"
    return member.kind if library in _LIBRARIES and not outvoted else None


def _first_argument(factory: Callable[..., Any], params: list[Any], model: nn.Module | None) -> Any:
    if not takes_model(factory):
        return params
    if model is None:
        raise TypeError("its factory takes the model. Pass model= as well as the parameters.")
    return model


def _copy_groups(params: ParamsT) -> list[Any]:
    """Optimizers write their defaults into the groups they get, where the next would find them."""
    if isinstance(params, torch.Tensor):
        raise TypeError("params must be an iterable of tensors or of groups, not one tensor")
    copies: list[Any] = []
    for item in params:
        if not isinstance(item, dict):
            copies.append(item)
        elif tensors := _as_list(item["params"]):
            copies.append(item | {"params": tensors})
    return copies


def _copy_containers(value: Any) -> Any:
    """Each build gets lists and dicts of its own. An object in them, such as a model, is shared."""
    if type(value) is dict:
        return {key: _copy_containers(item) for key, item in value.items()}
    return [_copy_containers(item) for item in value] if type(value) is list else value


def _as_list(params: Any) -> list[Any]:
    return [params] if isinstance(params, torch.Tensor) else list(params)
