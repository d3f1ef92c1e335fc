"""Large fp32 dense layers on the CPU through oneDNN, which torch uses only for 16-bit ones.

Its default there, MKL, leaves AVX-512 unused on AMD processors and takes twice as long.
"""

from types import MethodType
from typing import Any

import torch
from torch import nn

_LEAST_PRODUCTS = 4_000_000  # Below this the Python around the call costs more than it saves.


def use_onednn(model: nn.Module) -> None:
    """Plain `nn.Linear` layers keep their class, which optimizers such as K-FAC look for."""
    if torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is nn.Linear:
                vars(module).setdefault("forward", MethodType(_forward, module))


def _forward(layer: nn.Linear, input: torch.Tensor) -> torch.Tensor:
    is_plain = input.ndim == 2 and input.dtype == torch.float32
    if not is_plain or len(input) * layer.weight.numel() < _LEAST_PRODUCTS:
        return nn.Linear.forward(layer, input)
    return _Affine.apply(input, layer.weight, layer.bias)


class _Affine(torch.autograd.Function):
    """`left @ right.T + bias`. Its backward pass calls it again, so second derivatives work."""

    @staticmethod
    def forward(
        ctx: Any, left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None
    ) -> Any:
        ctx.save_for_backward(left, right)
        return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (left, right), (gradient,) = ctx.saved_tensors, gradients
        for_left, for_right, for_bias = ctx.needs_input_grad
        return (
            _Affine.apply(gradient, right.T, None) if for_left else None,
            _Affine.apply(gradient.T, left.T, None) if for_right else None,
            gradient.sum(0) if for_bias else None,
        )
