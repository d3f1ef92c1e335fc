"""An optimizer of one's own: any torch.optim.Optimizer will do."""

from typing import Any

import torch
from torch.optim.optimizer import ParamsT


class SignMomentum(torch.optim.Optimizer):
    """Moves each weight by the learning rate, against the sign of its average gradient."""

    def __init__(self, params: ParamsT, lr: float = 1e-3, momentum: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                average = self.state[weight].setdefault("average", torch.zeros_like(weight))
                average.lerp_(weight.grad, 1 - group["momentum"])
                weight.sub_(average.sign(), alpha=group["lr"])
