"""A guess at how long a task's trials take, from its sizes alone."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from benchmarks.training.budget import Budget

_PRODUCTS_PER_STEP = 5e7  # What a CPU could multiply in the time that any step spends in Python.


@contextlib.contextmanager
def counting_products(model: nn.Module) -> Iterator[list[int]]:
    """Collects the multiplications of each dense or convolutional layer that runs in the block."""
    counts: list[int] = []

    def count(layer: Any, _: Any, output: Any) -> None:
        if torch.is_tensor(output):
            counts.append(output.numel() * layer.weight.shape[1:].numel())

    with contextlib.ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
                hooks.enter_context(module.register_forward_hook(count))
        yield counts


def effort(budget: Budget, batch_size: int, products_per_example: float) -> float:
    products = budget.accumulate * batch_size * products_per_example
    return budget.steps * (products + _PRODUCTS_PER_STEP)
