"""The forward and backward pass through torch.compile. A reused worker keeps what it compiled."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from benchmarks.recipe import Recipe
from benchmarks.runtime import Runtime

_MOST_VARIANTS = 4096


def compile_model(model: nn.Module, recipe: Recipe, runtime: Runtime) -> Callable[[], nn.Module]:
    """Gives a function to call at the start of each step, for the model that the step runs."""
    if not recipe.compile:
        return lambda: model
    # With dynamic shapes, or past these limits, the kernels would depend on what ran before.
    torch._dynamo.config.recompile_limit = _MOST_VARIANTS
    torch._dynamo.config.accumulated_recompile_limit = _MOST_VARIANTS
    # A CUDA graph's replay overwrites the gradients that accumulation has to keep.
    has_graphs = bool(runtime.gpus) and recipe.accumulate == 1
    compiled: Any = torch.compile(
        model, dynamic=False, mode="reduce-overhead" if has_graphs else None
    )

    def for_a_step() -> nn.Module:
        if has_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        return compiled

    return for_a_step
