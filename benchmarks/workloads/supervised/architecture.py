"""What the built-in models' settings have in common."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field, StrictInt
from torch import nn

from benchmarks.errors import InputError
from benchmarks.settings import Settings
from benchmarks.workloads.supervised.data import LabelledData

Width = Annotated[StrictInt, Field(ge=1, le=16_384)]
Widths = Annotated[tuple[Width, ...], Field(max_length=256)]


class Architecture(Settings):
    """The arguments of one built-in model."""

    @abstractmethod
    def build(self, data: LabelledData) -> nn.Module:
        """A new network for `data`, or an InputError if it cannot take that data."""


def image_shape(data: LabelledData) -> tuple[int, int]:
    """The channels and the shorter side of the data's images."""
    if len(data.input_shape) != 3:
        raise InputError(
            f"it needs images, but this data set's examples have shape {data.input_shape}. "
            "For a table, choose mlp, claims-mlp or claims-transformer"
        )
    return data.input_shape[0], min(data.input_shape[1:])
