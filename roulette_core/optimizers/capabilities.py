"""What an optimizer needs from the loop around it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

import torch
from torch.optim import Optimizer


def needs_graph(optimizer: Optimizer) -> bool:
    """Whether the next step needs `backward(create_graph=True)`.

    True for AdaHessian, and for any optimizer with a true `is_second_order` attribute.
    """
    stepper = _inner(optimizer, "upcoming_optimizer")
    return getattr(stepper, "is_second_order", False) or "Adahessian" in class_names(stepper)


def needs_closure(optimizer: Optimizer) -> bool:
    """Whether the next step cannot do without a closure, as with L-BFGS and SAM."""
    return _requires_closure(type(_inner(optimizer, "upcoming_optimizer")).step)


@contextmanager
def evaluation_weights(optimizer: Optimizer) -> Iterator[None]:
    """Inside the block, the model holds the weights that should be scored or saved.

    They differ from the training weights only under an optimizer with `train()` and `eval()`
    modes, such as Schedule-Free. The training weights come back bit for bit.
    """
    stepper = _inner(optimizer, "current_optimizer")
    if not hasattr(stepper, "eval"):
        yield
        return
    with_copies = [(param, param.detach().clone()) for param in parameters_of(stepper)]
    was_training = stepper.param_groups[0].get("train_mode", True)
    set_mode(stepper, "eval")
    try:
        yield
    finally:
        if was_training:
            set_mode(stepper, "train")
            with torch.no_grad():  # the way there and back rounds
                for param, copy in with_copies:
                    param.copy_(copy)


def set_mode(optimizer: Optimizer, mode: Literal["train", "eval"]) -> None:
    """Put an optimizer in that mode, if it has modes."""
    if change := getattr(optimizer, mode, None):
        change()


def parameters_of(optimizer: Optimizer) -> list[torch.Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def class_names(optimizer: Optimizer) -> set[str]:
    """Its class and ancestors, by which a library's optimizer is known without importing it."""
    return {kind.__name__ for kind in type(optimizer).__mro__}


def _inner(optimizer: Optimizer, member: str) -> Optimizer:
    """A roulette answers for one of its members."""
    return getattr(optimizer, member)() if hasattr(optimizer, member) else optimizer


@cache
def _requires_closure(step: Callable[..., Any]) -> bool:
    closure = inspect.signature(step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty
