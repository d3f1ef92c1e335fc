"""The forward and backward pass through torch.compile. A reused worker keeps what it compiled."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from benchmarks.recipe import Recipe
from benchmarks.runtime import Runtime

_MOST_VARIANTS = 4096
_MANY_BLOCKS = 16


def compile_model(model: nn.Module, recipe: Recipe, runtime: Runtime) -> Callable[[], nn.Module]:
    """Gives a function to call at the start of each step, for the model that the step runs."""
    # A CUDA graph's replay overwrites the gradients that accumulation has to keep.
    has_graphs = bool(runtime.gpus) and recipe.accumulate == 1
    compiled = _compile(model, mode="reduce-overhead" if has_graphs else None)

    def for_a_step() -> nn.Module:
        if has_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        return compiled

    return for_a_step


@contextmanager
def compiled_for_recording(model: nn.Module) -> Iterator[nn.Module]:
    """The model to record as a CUDA graph. Calls cost nothing there, so a deep one is compiled
    block by block, and blocks of one shape share their kernels."""
    composite = [one for one in model.modules() if any(one.children())]
    counts = Counter(type(one) for one in composite if not isinstance(one, nn.Sequential))
    blocks = [one for one in composite if counts[type(one)] >= _MANY_BLOCKS]
    for block in blocks:
        vars(block)["forward"] = _compile(block.forward)
    try:
        yield model if blocks else _compile(model)
    finally:
        for block in blocks:
            del vars(block)["forward"]


def _compile(forward: Callable[..., Any], mode: str | None = None) -> Any:
    # With dynamic shapes, or past these limits, the kernels would depend on what ran before.
    torch._dynamo.config.recompile_limit = _MOST_VARIANTS
    torch._dynamo.config.accumulated_recompile_limit = _MOST_VARIANTS
    return torch.compile(forward, dynamic=False, mode=mode)
