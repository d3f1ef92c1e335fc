"""Whether a model may get channels-last images on a CPU.

oneDNN's weight gradient of a strided 1x1 convolution overruns a buffer when the input is
channels-last and has fewer channels than a vector holds (its issue 6035). That crashes, hangs, or
gives a wrong gradient with no error. With AVX2 it takes under 8 channels; with AVX-512 under 16,
and a second thread.
"""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

_VECTOR = 16  # Floats in AVX-512. With AVX2's 8, the layout would depend on the processor.


def survives_channels_last(model: nn.Module, shape: tuple[int, ...]) -> bool:
    """Looks at the model's layers, and at one forward pass for its calls of `conv2d`."""
    watch = _Convolutions()
    model.eval()
    with torch.no_grad(), watch:
        model(torch.zeros(2, *shape))
    model.train()
    layers = [(one.weight, one.stride) for one in model.modules() if isinstance(one, nn.Conv2d)]
    return not any(_is_at_risk(*convolution) for convolution in layers + watch.seen)


def _is_at_risk(weight: torch.Tensor, stride: Any) -> bool:
    _, channels, *kernel = weight.shape
    return kernel == [1, 1] and np.max(stride) > 1 and channels < _VECTOR


class _Convolutions(TorchFunctionMode):
    def __init__(self) -> None:
        self.seen: list[tuple[Any, Any]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d:
            given = dict(zip(("input", "weight", "bias", "stride"), args, strict=False))
            given |= kwargs or {}
            self.seen.append((given["weight"], given.get("stride", 1)))
        return func(*args, **(kwargs or {}))
