"""The training loop. Every mode goes through it, and it reads nothing back within an epoch."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.plugins import load_plugin
from benchmarks.runtime import Runtime
from benchmarks.streams import seed_global_generators, stream_seed
from benchmarks.training.optimizers import scale_rates
from benchmarks.training.passes import Pass, Passes
from benchmarks.training.records import Epoch
from benchmarks.trial import Trial
from benchmarks.workloads.models import build_model
from benchmarks.workloads.supervised.data import Batch
from benchmarks.workloads.supervised.objectives import objective_for
from roulette_core import Roulette, WeightAverage, evaluation_weights
from roulette_core.averaging import MEASURED_BATCHES


class Trainer:
    """A trial's model, data and objective, and the cost of all it has trained."""

    def __init__(self, trial: Trial, paths: Paths, runtime: Runtime) -> None:
        task, device = trial.task, runtime.device
        self._trial, self._runtime = trial, runtime
        self.on_progress: Callable[[], None] = lambda: None
        self.feed = task.open_feed(paths, trial.seed, device)
        loss, score = (name and load_plugin(name, paths) for name in (task.loss, task.score))
        self.objective = objective_for(
            task.dataset.kind, loss or None, score or None, task.metric, feed=self.feed
        )
        seed_global_generators(stream_seed(trial.seed, "weights"))
        self.model = build_model(task.model, self.feed, paths).to(device)
        self._passes = Passes(self.model, self.objective, trial, runtime)
        self.steps_per_epoch = len(self._batches(epoch=1))
        if any(map(is_lazy, chain(self.model.parameters(), self.model.buffers()))):
            self.try_a_batch()  # Lazy layers draw their weights now, from the weights' stream.
        window = trial.mode.average
        self._average = WeightAverage(self.model, window) if window else None
        self.trained = nn.ModuleList([self.model, *filter(None, [self._average])])
        """All that training changes, and that going back to an earlier point must restore."""
        self.durations: list[float] = []
        """The training seconds of each epoch, those of discarded scouts included."""
        self.seconds = 0.0
        """Their sum."""

    def run_epoch(self, optimizer: Optimizer, name: str, epoch: int) -> Epoch:
        """Train and validate. The record's `val_score` is NaN if the epoch diverged."""
        began = self._runtime.now()
        passes, labels = self._train(optimizer, epoch)
        self.durations.append(self._runtime.now() - began)
        self.seconds += self.durations[-1]
        predictions, losses, norms = zip(*passes, strict=True)
        sizes = torch.tensor([len(batch) for batch in labels], dtype=torch.float64)
        train_loss = float(torch.stack(losses).cpu().double() @ sizes / sizes.sum())
        # Under a GradScaler an infinite gradient is routine: it skips the step and rescales.
        healthy = math.isfinite(train_loss) and (
            self._passes.scaler.is_enabled() or bool(torch.stack(norms).isfinite().all())
        )
        with self.scored_weights(optimizer):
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
            train_seconds=self.seconds,
            ended_at=datetime.now(UTC),
        )

    def _train(self, optimizer: Optimizer, epoch: int) -> tuple[list[Pass], list[torch.Tensor]]:
        seed, schedule = self._trial.seed, self._trial.mode.schedule
        steps, epochs = self.steps_per_epoch, self._trial.task.epochs
        self._passes.begin_epoch()
        dropout_seed = stream_seed(seed, "dropout", epoch)
        seed_global_generators(dropout_seed)
        batches = self.feed.training(self._batches(epoch), stream_seed(seed, "augmentation", epoch))
        passes, labels = [], []
        latest: deque[Batch] = deque(maxlen=MEASURED_BATCHES + 1)
        for step, batch in enumerate(batches, (epoch - 1) * steps):
            if schedule:
                scale_rates(optimizer, schedule.multiplier(step, steps, epochs))
            passes.append(self._passes.step(optimizer, batch, dropout_seed + step))
            labels.append(batch.labels)
            self.on_progress()
            if self._average:
                self._average.update()
                latest.append(batch)
        self.model.zero_grad()
        if self._average:
            # The last batch is left out: it may be tiny, and would count like a full one.
            self._average.measure(list(latest)[:-1] or latest, self._passes.predict)
        return passes, labels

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

    def scored_weights(self, optimizer: Optimizer | None = None) -> AbstractContextManager[None]:
        """In this block the model holds the mode's average, or what its optimizer wants scored."""
        if self._average:
            return self._average.applied()
        return nullcontext() if optimizer is None else evaluation_weights(optimizer)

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
        pairs = [(self._passes.predict(batch), batch.labels) for batch in self.feed.scoring(split)]
        predictions, labels = map(torch.cat, zip(*pairs, strict=True))
        return predictions, labels

    @torch.enable_grad()
    def try_a_batch(self) -> int:
        """Raise now what the model, loss or score would in every trial. Gives the batch's size."""
        self.model.eval()
        batch = next(self.feed.training([self._batches(epoch=1)[0][:8]], seed=0))
        predictions = self._passes.predict(batch)
        if not self.objective.loss(predictions, batch.labels).requires_grad:
            raise InputError("the loss has no gradient with respect to the model's weights")
        self.objective.score(predictions, batch.labels)
        return len(batch.labels)

    def warm_up(self) -> None:
        """Compile and choose kernels for each batch size now, off the clock. Changes no weight."""
        weights, batches = deepcopy(self.model.state_dict()), self._batches(epoch=1)
        self.model.train()
        # CUDA graphs are recorded on a later call than the first.
        for batch in self.feed.training([batches[0]] * 3 + [batches[-1]] * 3, seed=0):
            predictions = self._passes.predict(batch, self._passes.compiled)
            self.objective.loss(predictions, batch.labels).backward()
            self.model.zero_grad()
        self.model.load_state_dict(weights)

    def copy_weights(self, optimizer: Optimizer | None = None) -> dict[str, Any]:
        """The weights as they are scored."""
        with self.scored_weights(optimizer):
            return deepcopy(self.model.state_dict())

    def state_dict(self) -> dict[str, Any]:
        """No generator's state is needed: each epoch's streams follow from the seed."""
        return {
            "trained": self.trained.state_dict(),
            "scaler": self._passes.scaler.state_dict(),
            "durations": self.durations,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.trained.load_state_dict(state["trained"])
        self._passes.scaler.load_state_dict(state["scaler"])
        self.durations = list(state["durations"])
        self.seconds = sum(self.durations)
