"""A guess at how long a task's trials take, from its sizes alone."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from benchmarks.task import Task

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


def effort(task: Task, examples: int, products_per_example: float) -> float:
    return task.epochs * examples * (products_per_example + _PRODUCTS_PER_STEP / task.batch_size)
