"""A model of one's own."""

import math

from torch import nn


def build(input_shape: tuple[int, ...], outputs: int, width: int = 64) -> nn.Module:
    inputs = math.prod(input_shape)
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs)
    )
