"""torch's Adam and RMSprop with epsilon where Keras puts it."""

import math
from typing import Any

import torch
from torch.optim.optimizer import ParamsT

from roulette_core.optimizers.patches.base import Group, Patched, count_step


class KerasAdam(Patched, torch.optim.AdamW):
    """Keras's Adam and AdamW, which add epsilon before the bias correction."""

    def __init__(
        self, params: ParamsT, eps: float = 1e-7, weight_decay: float = 0.0, **args: Any
    ) -> None:
        super().__init__(params, eps=eps, weight_decay=weight_decay, **args)
        self._step_supports_amp_scaling = False  # a step that the kernel skips would be counted

    def _update(self, group: Group) -> None:
        correction = math.sqrt(1 - group["betas"][1] ** count_step(group))
        self._library_step(group, eps=group["eps"] / correction)


class KerasRMSprop(Patched, torch.optim.RMSprop):
    """Keras's RMSprop, which divides by sqrt(v + eps): never by less than 3e-4.

    torch's `square_avg` holds v + eps here, topped up by what each step's decay takes from eps.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        alpha: float = 0.9,
        eps: float = 1e-7,
        foreach: bool | None = None,
    ) -> None:
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, not {alpha}")
        super().__init__(params, lr=lr, alpha=alpha, eps=eps, foreach=foreach)

    def _update(self, group: Group) -> None:
        alpha, eps = group["alpha"], group["eps"]
        for param, _ in self._unseen(group):
            self.state[param] = {"step": torch.zeros(()), "square_avg": torch.full_like(param, eps)}
        averages = [self.state[p]["square_avg"] for p in group["params"] if p.grad is not None]
        if averages:
            torch._foreach_add_(averages, eps * (1 - alpha) / alpha)
        self._library_step(group, eps=0.0)
