"""Plug-ins that draw from every global generator."""

import random
from typing import Any

import numpy as np
import torch
from torch import nn


def network(shape: tuple[int, ...], outputs: int) -> nn.Module:
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.3), nn.Flatten()
    return nn.Sequential(*layers, nn.LazyLinear(outputs))


class Noisy(torch.optim.SGD):
    def step(self, closure: Any = None) -> Any:
        noise = random.random() + np.random.rand() + torch.rand(()).item()  # noqa: NPY002
        self.param_groups[0]["params"][0].data.add_(noise * 1e-3)
        return super().step(closure)
