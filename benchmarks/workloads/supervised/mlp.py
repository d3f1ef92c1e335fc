"""Fully connected networks, initialised as Keras does."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from torch import nn

from benchmarks.workloads.supervised.architecture import Architecture, Widths
from benchmarks.workloads.supervised.data import LabelledData

Activation = Literal["gelu", "relu", "silu", "tanh"]
_ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}


class Mlp(Architecture):
    """The defaults are the image model of Richman and Wüthrich (2026)."""

    widths: Widths = (256, 256, 128)
    activation: Activation = "gelu"

    def build(self, data: LabelledData) -> nn.Module:
        sizes = [math.prod(data.input_shape), *self.widths, data.outputs]
        return nn.Sequential(nn.Flatten(), *dense_stack(sizes, self.activation))


def dense(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def dense_stack(sizes: Sequence[int], activation: Activation) -> nn.Sequential:
    """Dense layers from `sizes[0]` to `sizes[-1]`, with no activation after the last."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [dense(inputs, outputs), _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])
