"""Patches to torch.optim."""

from typing import Any

import torch
from torch.optim.optimizer import ParamsT

from roulette_core.optimizers.patches.base import Copyable, Group, Patched
from roulette_core.optimizers.patches.plain_layout import in_plain_layout


class AMSGrad(torch.optim.Adam):
    """Adam with its AMSGrad option, under a name of its own."""

    def __init__(self, params: ParamsT, amsgrad: bool = True, **args: Any) -> None:
        super().__init__(params, amsgrad=amsgrad, **args)


class LBFGS(Copyable, torch.optim.LBFGS):
    step = in_plain_layout(torch.optim.LBFGS.step)


class SGD(Patched, torch.optim.SGD):
    """SGD whose fused kernel finds every momentum buffer ready.

    By itself the kernel raises if a parameter gets its first gradient later than the others, and
    keeps uninitialised buffers if GradScaler skips the first step.
    """

    def _update(self, group: Group) -> None:
        if group["fused"] and group["momentum"] and not group["dampening"]:
            for param, _ in self._unseen(group):
                self.state[param]["momentum_buffer"] = torch.zeros_like(param)
        self._library_step(group)
