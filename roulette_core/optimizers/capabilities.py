"""What an optimizer can do, and what it asks of the loop around it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

import torch
from torch.optim import Optimizer

from roulette_core.optimizers.patches.torch_optim import SGD


def needs_graph(optimizer: Optimizer) -> bool:
    """Whether the next step needs `backward(create_graph=True)`.

    True for AdaHessian, and for any optimizer with a true `is_second_order` attribute.
    """
    stepper = _inner(optimizer, "upcoming_optimizer")
    return getattr(stepper, "is_second_order", False) or "Adahessian" in class_names(stepper)


def needs_closure(optimizer: Optimizer) -> bool:
    """Whether the next step cannot do without a closure, as with L-BFGS and SAM."""
    return _requires_closure(type(_inner(optimizer, "upcoming_optimizer")).step)


def takes_sparse_gradients(optimizer: Optimizer) -> bool:
    """Whether the next step can use sparse gradients, as `nn.Embedding(sparse=True)` gives.

    True for SparseAdam, for SGD and Adagrad in their plainest form, and for any optimizer with a
    true `takes_sparse_gradients` attribute.
    """
    stepper = _inner(optimizer, "upcoming_optimizer")
    if type(stepper) in (SGD, torch.optim.SGD, torch.optim.Adagrad):
        # Sparse momentum works, but gains entries at every step.
        dense_only = ("weight_decay", "momentum", "fused")
        return not any(group.get(key) for group in stepper.param_groups for key in dense_only)
    stated = getattr(stepper, "takes_sparse_gradients", False)
    return stated or isinstance(stepper, torch.optim.SparseAdam)


def densify_gradients(optimizer: Optimizer) -> None:
    """Make its parameters' sparse gradients dense, unless the next step can use them."""
    sparse = [p for p in parameters_of(optimizer) if p.grad is not None and p.grad.is_sparse]
    if sparse and not takes_sparse_gradients(optimizer):
        for param in sparse:
            assert param.grad is not None
            param.grad = param.grad.to_dense()


def has_evaluation_weights(optimizer: Optimizer) -> bool:
    """Whether the weights to score differ from those that train, as under Schedule-Free."""
    return hasattr(_inner(optimizer, "current_optimizer"), "eval")


@contextmanager
def evaluation_weights(optimizer: Optimizer) -> Iterator[None]:
    """Inside the block, the model holds the weights that should be scored or saved.

    They differ from the training weights only under an optimizer with `train()` and `eval()`
    modes, such as Schedule-Free. The training weights come back bit for bit.
    """
    if not has_evaluation_weights(optimizer):
        yield
        return
    stepper = _inner(optimizer, "current_optimizer")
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
