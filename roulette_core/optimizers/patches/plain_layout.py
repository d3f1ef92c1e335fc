"""Stepping channels-last kernels with an optimizer that flattens them by `view()`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from torch.optim import Optimizer

from roulette_core.optimizers.patches.base import unhooked


def in_plain_layout(library_step: Callable[..., Any]) -> Any:
    """That `step`, on contiguous copies of the weights and gradients that are not."""
    step: Any = unhooked(library_step)

    @wraps(step)
    def stepped(optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        params = (param for group in optimizer.param_groups for param in group["params"])
        homes = {param: param.data for param in params if not param.is_contiguous()}
        for param in homes:
            param.data = param.data.contiguous()
            if param.grad is not None:
                param.grad = param.grad.contiguous()
        try:
            return step(optimizer, *args, **kwargs)
        finally:
            for param, home in homes.items():
                param.data = home.copy_(param.data)

    return stepped
