"""A batch's forward and backward pass: plain, compiled, or replayed as a CUDA graph."""

from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import nn

from benchmarks.recipe import Recipe
from benchmarks.runtime import Runtime
from benchmarks.training.compiling import compile_model, compiled_for_recording
from benchmarks.training.graphs import Graphs
from benchmarks.training.hooks import HookLayout
from benchmarks.training.scaling import LossScaling
from benchmarks.workloads.workload import Workload


class Backpropagation:
    def __init__(
        self, model: nn.Module, workload: Workload, recipe: Recipe, runtime: Runtime
    ) -> None:
        self._model, self._workload, self._compiles = model, workload, recipe.compile
        self._autocast, self._hooks = runtime.autocast(recipe.precision), HookLayout(model)
        self.scaling = LossScaling(runtime, enabled=recipe.precision == "fp16")
        self._one = torch.ones((), device=runtime.device)
        has_graphs = recipe.compile and runtime.gpus and workload.fits_a_cuda_graph
        self._graphs = Graphs(model) if has_graphs else None
        is_compiled = recipe.compile and self._graphs is None
        self._for_a_step = compile_model(model, recipe, runtime) if is_compiled else lambda: model

    def warm_up(self, batches: list[Any]) -> None:
        """Compile, choose kernels and record graphs. The first batch has the usual shape."""
        weights = deepcopy(self._model.state_dict())
        self._model.train()
        for batch in batches:
            if self._graphs:
                is_usual = batch is batches[0]
                with (compiled_for_recording if is_usual else nullcontext)(self._model) as model:
                    self._graphs.record(partial(self._forward, model), batch)
                continue
            for _ in range(3):  # torch.compile records its graphs on a later call than the first.
                self.run(batch, 1, second_order=False)
                self._model.zero_grad()
        self._model.load_state_dict(weights)

    def run(self, batch: Any, share: float, *, second_order: bool) -> tuple[torch.Tensor, Any]:
        """Adds `share` of the batch's gradient to the weights'. Gives its loss and outputs."""
        self._hooks.update()
        # A replay calls no hook, and neither it nor compiled code has second derivatives.
        is_plain = second_order or self._hooks.were_added
        if self._graphs and not is_plain and self._graphs.covers(batch):
            return self._graphs.replay(batch, self._scaled(self._one, share))
        loss, outputs = self._forward(self._model if second_order else self._for_a_step(), batch)
        self._scaled(loss, share).backward(create_graph=second_order)
        return loss.detach().clone() if self._compiles else loss.detach(), outputs

    def _forward(self, model: nn.Module, batch: Any) -> tuple[torch.Tensor, Any]:
        with self._autocast():
            return self._workload.training_pass(model, batch)

    def _scaled(self, loss: torch.Tensor, share: float) -> torch.Tensor:
        return self.scaling.scale(loss if share == 1 else loss * share)
