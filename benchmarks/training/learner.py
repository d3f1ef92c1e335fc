"""The training loop. Every mode goes through it, and it reads nothing back within an epoch."""

import math
import warnings
from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from torch.optim import Optimizer

from benchmarks.data.feed import Batch
from benchmarks.errors import InputError
from benchmarks.hardware import Hardware
from benchmarks.models import build_model
from benchmarks.objectives import objective_for
from benchmarks.places import Places
from benchmarks.plugins import is_plugin, load_plugin
from benchmarks.streams import seed_global_generators, stream_seed
from benchmarks.training.compiling import Forward, compile_model
from benchmarks.training.dense import use_onednn
from benchmarks.training.records import Epoch
from benchmarks.trial import Trial
from roulette_core import Roulette, evaluation_weights, needs_closure, needs_graph

_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}
# The loop clears the gradients at each step, which breaks the cycle that torch warns of.
warnings.filterwarnings("ignore", r"Using backward\(\) with create_graph=True")


class Learner:
    """A trial's model, data and objective, and the cost of all it has trained."""

    def __init__(self, trial: Trial, places: Places, hardware: Hardware) -> None:
        task, device = trial.task, hardware.device
        self._trial, self._hardware = trial, hardware
        self.feed = task.open_feed(places, trial.seed, device)
        loss, score = (name and load_plugin(name, places) for name in (task.loss, task.score))
        self.objective = objective_for(
            task.dataset.kind, loss or None, score or None, task.metric, feed=self.feed
        )
        seed_global_generators(stream_seed(trial.seed, "weights"))
        self.model = build_model(task.model, self.feed, places).to(device)
        if task.precision == "fp32" and not (hardware.gpus or task.compile):
            use_onednn(self.model)
        # Channels-last inputs are enough to select the quick convolutions. The weights stay
        # contiguous, since many optimizers call view() on them.
        self._channels_last = (
            not is_plugin(task.model.name) if task.channels_last is None else task.channels_last
        )
        self._scaler = torch.amp.GradScaler(device.type, enabled=task.precision == "fp16")
        self._dropout = (
            torch.cuda.default_generators[device.index]
            if hardware.gpus
            else torch.default_generator
        )
        self._weights: list[torch.nn.Parameter] = []
        self.steps_per_epoch = len(self._batches(epoch=1))
        self._compiled = compile_model(self.model, hardware) if task.compile else self.model
        if any(map(is_lazy, chain(self.model.parameters(), self.model.buffers()))):
            self.try_a_batch()  # Lazy layers draw their weights now, from the weights' stream.
        self.durations: list[float] = []
        """The training seconds of each epoch, those of discarded scouts included."""

    def run_epoch(self, optimizer: Optimizer, name: str, epoch: int) -> Epoch:
        """Train and validate. The record's `val_score` is NaN if the epoch diverged."""
        began = self._hardware.now()
        predictions, labels, losses, norms = self._train(optimizer, epoch)
        self.durations.append(self._hardware.now() - began)
        sizes = torch.tensor([len(batch) for batch in labels], dtype=torch.float64)
        train_loss = float(torch.stack(losses).cpu().double() @ sizes / sizes.sum())
        # Under a GradScaler an infinite gradient is routine: it skips the step and rescales.
        healthy = math.isfinite(train_loss) and (
            self._scaler.is_enabled() or bool(torch.stack(norms).isfinite().all())
        )
        with evaluation_weights(optimizer):
            val_loss, val_score = self.validate() if healthy else (math.nan, math.nan)
        rate = (
            optimizer.current_lr
            if isinstance(optimizer, Roulette)
            else optimizer.param_groups[0].get("lr")
        )
        return Epoch(
            epoch=epoch,
            step=epoch * self.steps_per_epoch,
            optimizer=optimizer.current if isinstance(optimizer, Roulette) else name,
            lr=None if rate is None else float(rate),
            train_loss=train_loss,
            train_score=self.objective.score(torch.cat(predictions), torch.cat(labels)),
            val_loss=val_loss,
            val_score=val_score,
            epoch_equivalents=len(self.durations),
            train_seconds=sum(self.durations),
            ended_at=datetime.now(UTC),
        )

    def _train(self, optimizer: Optimizer, epoch: int) -> tuple[list[torch.Tensor], ...]:
        seed, mode = self._trial.seed, self._trial.mode
        self.model.train()
        self._weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        dropout_seed = stream_seed(seed, "dropout", epoch)
        seed_global_generators(dropout_seed)
        batches = self.feed.training(self._batches(epoch), stream_seed(seed, "augmentation", epoch))
        predictions, labels, losses, norms = [], [], [], []
        for step, batch in enumerate(batches, (epoch - 1) * self.steps_per_epoch):
            self._set_rates(optimizer, step)

            def evaluate(batch: Batch = batch, step: int = step) -> tuple[torch.Tensor, ...]:
                # Seeded at each pass, so an optimizer that draws numbers cannot shift the masks.
                self._dropout.manual_seed(dropout_seed + step)
                return self._gradients(optimizer, batch)

            predicted, loss, norm = evaluate()
            if mode.closure or needs_closure(optimizer):
                self._step_by_closure(optimizer, evaluate)
            else:
                self._scaler.step(optimizer)
                self._scaler.update()
            predictions.append(predicted)
            labels.append(batch.labels)
            losses.append(loss)
            norms.append(norm)
        self.model.zero_grad()
        return predictions, labels, losses, norms

    def _step_by_closure(self, optimizer: Optimizer, evaluate: Callable[[], Any]) -> None:
        """Running statistics count each batch once, and not at the weights that a step probes."""
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        optimizer.step(lambda: evaluate()[1])
        for buffer, before in buffers:
            buffer.copy_(before)

    @torch.enable_grad()
    def _gradients(self, optimizer: Optimizer, batch: Batch) -> tuple[torch.Tensor, ...]:
        """Leaves clipped gradients on the weights. Gives predictions, loss and gradient norm."""
        optimizer.zero_grad()
        for weight in self._weights:  # The optimizer may hold only some of them.
            weight.grad = None
        graph = self._trial.mode.second_order or needs_graph(optimizer)
        # A compiled model has no second derivatives.
        predicted = self._predict(batch, self.model if graph else self._compiled)
        loss = self.objective.loss(predicted, batch.labels)
        if self._scaler.is_enabled() and (
            graph or self._trial.mode.closure or needs_closure(optimizer)
        ):
            raise InputError(
                "closures and second-order gradients cannot train in fp16. "
                "Give the task `precision: fp32`"
            )
        self._scaler.scale(loss).backward(create_graph=graph)
        self._scaler.unscale_(optimizer)
        norm = get_total_norm(
            [weight.grad for weight in self._weights if weight.grad is not None], foreach=True
        )
        if self._trial.task.clip_norm:
            clip_grads_with_norm_(self._weights, self._trial.task.clip_norm, norm, foreach=True)
        return predicted.detach(), loss.detach(), norm

    def _predict(self, batch: Batch, model: Forward) -> torch.Tensor:
        inputs = batch.inputs if self._channels_last else batch.inputs.contiguous()
        half = _HALF.get(self._trial.task.precision)
        if half is None:
            return self.objective.predict(model(inputs), batch)
        with torch.autocast(self._hardware.device.type, half):
            output = model(inputs)
        return self.objective.predict(output, batch)

    def _set_rates(self, optimizer: Optimizer, step: int) -> None:
        schedule = self._trial.mode.schedule
        if schedule is not None:
            multiplier = schedule.multiplier(step, self.steps_per_epoch, self._trial.task.epochs)
            for group in optimizer.param_groups:
                group.setdefault("initial_lr", group["lr"])
                if group["lr"] != group.get("scheduled_lr", group["lr"]):
                    # The optimizer has changed its own rate, and the schedule scales that.
                    group["initial_lr"] *= group["lr"] / group["scheduled_lr"]
                group["lr"] = group["scheduled_lr"] = group["initial_lr"] * multiplier

    def _batches(self, epoch: int) -> list[torch.Tensor]:
        task = self._trial.task
        order_seed = stream_seed(self._trial.seed, "order", epoch if task.reshuffle else 1)
        order = torch.randperm(
            self.feed.train_size, generator=torch.Generator().manual_seed(order_seed)
        )
        batches = list(order.split(task.batch_size))
        if len(batches[-1]) == 1 < task.batch_size:
            # Batch normalisation cannot train on one example.
            batches[-2:] = [torch.cat(batches[-2:])]
        return batches

    def validate(self) -> tuple[float, float]:
        """The loss and the score on `val`."""
        predictions, labels = self.predict("val")
        return float(self.objective.loss(predictions, labels)), self.objective.score(
            predictions, labels
        )

    @torch.no_grad()
    def predict(self, split: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The predictions and labels of a whole split."""
        self.model.eval()
        pairs = [
            (self._predict(batch, self.model), batch.labels) for batch in self.feed.scoring(split)
        ]
        predictions, labels = map(torch.cat, zip(*pairs, strict=True))
        return predictions, labels

    @torch.enable_grad()
    def try_a_batch(self) -> None:
        """Raise now what the model, the loss or the score would raise in every trial."""
        self.model.eval()
        batch = next(self.feed.training([self._batches(epoch=1)[0][:8]], seed=0))
        predictions = self._predict(batch, self.model)
        if not self.objective.loss(predictions, batch.labels).requires_grad:
            raise InputError("the loss has no gradient with respect to the model's weights")
        self.objective.score(predictions, batch.labels)

    def warm_up(self) -> None:
        """Compile and choose kernels for each batch size now, off the clock. Changes no weight."""
        weights, batches = self.copy_weights(), self._batches(epoch=1)
        self.model.train()
        # CUDA graphs are recorded on a later call than the first.
        for batch in self.feed.training([batches[0]] * 3 + [batches[-1]] * 3, seed=0):
            self.objective.loss(self._predict(batch, self._compiled), batch.labels).backward()
            self.model.zero_grad()
        self.model.load_state_dict(weights)

    def copy_weights(self) -> dict[str, Any]:
        return deepcopy(self.model.state_dict())

    def state_dict(self) -> dict[str, Any]:
        """No generator's state is needed: each epoch's streams follow from the seed."""
        return {
            "model": self.model.state_dict(),
            "scaler": self._scaler.state_dict(),
            "durations": self.durations,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self._scaler.load_state_dict(state["scaler"])
        self.durations = list(state["durations"])
