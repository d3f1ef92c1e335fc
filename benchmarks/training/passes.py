"""A batch's way through the model and back, in the task's precision and layout."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from torch.optim import Optimizer

from benchmarks.errors import InputError
from benchmarks.plugins import is_plugin
from benchmarks.runtime import Runtime
from benchmarks.training.compiling import Forward, compile_model
from benchmarks.training.dense import use_onednn
from benchmarks.trial import Trial
from benchmarks.workloads.supervised.data import Batch
from benchmarks.workloads.supervised.objectives import Objective
from roulette_core import needs_closure, needs_graph

_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}
# Each pass clears the gradients, which breaks the cycle that torch warns of.
warnings.filterwarnings("ignore", r"Using backward\(\) with create_graph=True")


class Pass(NamedTuple):
    predictions: torch.Tensor
    loss: torch.Tensor
    gradient_norm: torch.Tensor


class Passes:
    def __init__(
        self, model: nn.Module, objective: Objective, trial: Trial, runtime: Runtime
    ) -> None:
        task, device = trial.task, runtime.device
        self._model, self._objective, self._mode = model, objective, trial.mode
        self._clip_norm, self._half = task.clip_norm, _HALF.get(task.precision)
        self._device_type = device.type
        if task.precision == "fp32" and not (runtime.gpus or task.compile):
            use_onednn(model)
        # Channels-last inputs are enough to select the quick convolutions. The weights stay
        # contiguous, since many optimizers call view() on them.
        self._channels_last = (
            not is_plugin(task.model.name) if task.channels_last is None else task.channels_last
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=task.precision == "fp16")
        self._dropout = (
            torch.cuda.default_generators[device.index] if runtime.gpus else torch.default_generator
        )
        self.compiled = compile_model(model, runtime) if task.compile else model
        self._weights: list[nn.Parameter] = []

    def begin_epoch(self) -> None:
        self._model.train()
        self._weights = [weight for weight in self._model.parameters() if weight.requires_grad]

    def predict(self, batch: Batch, through: Forward | None = None) -> torch.Tensor:
        model = self._model if through is None else through
        inputs = batch.inputs if self._channels_last else batch.inputs.contiguous()
        if self._half is None:
            return self._objective.predict(model(inputs), batch)
        with torch.autocast(self._device_type, self._half):
            output = model(inputs)
        return self._objective.predict(output, batch)

    def step(self, optimizer: Optimizer, batch: Batch, seed: int) -> Pass:
        """One update. Gives the pass at the weights before it."""
        by_closure = self._mode.closure or needs_closure(optimizer)
        graph = self._mode.second_order or needs_graph(optimizer)
        if self.scaler.is_enabled() and (by_closure or graph):
            raise InputError(
                "closures and second-order gradients cannot train in fp16. "
                "Give the task `precision: fp32`"
            )

        def evaluate() -> Pass:
            # Seeded at each pass, so an optimizer that draws numbers cannot shift the masks.
            self._dropout.manual_seed(seed)
            return self._gradients(optimizer, batch, graph=graph)

        first = evaluate()
        if by_closure:
            self._step_by_closure(optimizer, evaluate)
        else:
            self.scaler.step(optimizer)
            self.scaler.update()
        return first

    def _step_by_closure(self, optimizer: Optimizer, evaluate: Callable[[], Pass]) -> None:
        """Running statistics count each batch once, and not at the weights that a step probes."""
        buffers = [(buffer, buffer.clone()) for buffer in self._model.buffers()]
        optimizer.step(lambda: evaluate().loss)  # type: ignore[arg-type, return-value]
        for buffer, before in buffers:
            buffer.copy_(before)

    @torch.enable_grad()
    def _gradients(self, optimizer: Optimizer, batch: Batch, *, graph: bool) -> Pass:
        """Leaves clipped gradients on the weights."""
        optimizer.zero_grad()
        for weight in self._weights:  # The optimizer may hold only some of them.
            weight.grad = None
        # A compiled model has no second derivatives.
        predicted = self.predict(batch, None if graph else self.compiled)
        loss = self._objective.loss(predicted, batch.labels)
        self.scaler.scale(loss).backward(create_graph=graph)
        self.scaler.unscale_(optimizer)
        gradients = [weight.grad for weight in self._weights if weight.grad is not None]
        norm = get_total_norm(gradients, foreach=True)
        # Only a CPU can look at the norm without waiting for it.
        if self._clip_norm and not (norm.is_cpu and norm.item() < self._clip_norm):
            clip_grads_with_norm_(self._weights, self._clip_norm, norm, foreach=True)
        return Pass(predicted.detach(), loss.detach(), norm)
