"""The forward and backward pass through torch.compile. A reused worker keeps what it compiled."""

from collections.abc import Callable

import torch

from benchmarks.runtime import Runtime

Forward = Callable[[torch.Tensor], torch.Tensor]

_MOST_VARIANTS = 4096


def compile_model(model: torch.nn.Module, runtime: Runtime) -> Forward:
    # With dynamic shapes, or past these limits, the kernels would depend on what ran before.
    torch._dynamo.config.recompile_limit = _MOST_VARIANTS
    torch._dynamo.config.accumulated_recompile_limit = _MOST_VARIANTS
    if not runtime.gpus:
        return torch.compile(model, dynamic=False)
    graphed = torch.compile(model, dynamic=False, mode="reduce-overhead")

    def forward(inputs: torch.Tensor) -> torch.Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        # The next replay overwrites the graph's output, and the loop keeps an epoch's.
        return graphed(inputs).clone()

    return forward
