"""Which of torch's kernels an optimizer uses. The choice rests on types, never on timings."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import nn, optim

_FUSED = (optim.Adam, optim.SGD)
_FOREACH = (
    *_FUSED,
    optim.Adadelta,
    optim.Adagrad,
    optim.Adamax,
    optim.ASGD,
    optim.NAdam,
    optim.RAdam,
    optim.RMSprop,
    optim.Rprop,
)


def fast_kernels(
    kind: type, params: Sequence[torch.Tensor], model: nn.Module | None, args: Mapping[str, Any]
) -> dict[str, Any]:
    """The argument that selects the fastest kernel of `kind`, unless `args` already chooses."""
    if not issubclass(kind, _FOREACH) or args.keys() & {"fused", "foreach", "differentiable"}:
        return {}
    sparse = model is not None and any(
        isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.sparse
        for module in model.modules()
    )
    plain = not sparse and not args.get("dampening") and all(map(_fusable, params))
    return {"fused" if plain and issubclass(kind, _FUSED) else "foreach": True}


@cache
def cpu_has_bf16() -> bool:
    """Whether it multiplies in bfloat16 natively."""
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    # oneDNN does the products, and ONEDNN_MAX_CPU_ISA can keep it from those instructions.
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _fusable(param: torch.Tensor) -> bool:
    # The fused kernels walk raw memory, so they need tensors without gaps.
    dense = param.is_contiguous() or param.is_contiguous(memory_format=torch.channels_last)
    if param.device.type == "cpu":
        return dense and param.dtype in (torch.float32, torch.float64)
    return dense and param.is_cuda and param.is_floating_point()
