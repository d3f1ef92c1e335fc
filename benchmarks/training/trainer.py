"""The training loop. Every mode and workload goes through it, and no step waits for the device."""

import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from datetime import UTC, datetime
from itertools import batched, chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from torch.optim import Optimizer

from benchmarks.calibration import uncontended_now
from benchmarks.errors import InputError
from benchmarks.recipe import Recipe
from benchmarks.runtime import Runtime
from benchmarks.streams import seed_global_generators, stream_seed
from benchmarks.training.backpropagation import Backpropagation
from benchmarks.training.budget import Budget
from benchmarks.training.memory import MemoryMeter
from benchmarks.training.optimizers import scale_learning_rates
from benchmarks.training.records import Epoch
from benchmarks.workloads.batches import Sampling, Weighted
from benchmarks.workloads.evaluation import Evaluation
from benchmarks.workloads.workload import Workload
from roulette_core import (
    WeightAverage,
    densify_gradients,
    evaluation_weights,
    has_evaluation_weights,
    measure_batch_statistics,
    needs_closure,
    needs_graph,
)
from roulette_core.batch_statistics import MEASURED_BATCHES, tracking_norms

if TYPE_CHECKING:
    from benchmarks.mode import Mode

# Each pass clears the gradients, which breaks the cycle that torch warns of.
warnings.filterwarnings("ignore", r"Using backward\(\) with create_graph=True")


class _Pass(NamedTuple):
    """One batch, at the weights before its step."""

    loss: torch.Tensor
    weight: float
    outputs: Any


class Trainer:
    """A trial's model and workload, and the cost of all that it has trained."""

    def __init__(
        self, workload: Workload, recipe: Recipe, mode: Mode, seed: int, runtime: Runtime
    ) -> None:
        self.workload, self.recipe, self.mode, self.seed = workload, recipe, mode, seed
        self.runtime, self.memory = runtime, MemoryMeter(runtime)
        self.on_progress: Callable[[], None] = lambda: None
        self.sampling = Sampling(recipe.batch_size, seed, recipe.reshuffle, runtime.device)
        self.budget = Budget.of(recipe, workload.splits["train"].per_epoch(self.sampling))
        self._autocast = runtime.autocast(recipe.precision)
        seed_global_generators(stream_seed(seed, "weights"))
        self.model = workload.build_model().to(runtime.device)
        if any(map(is_lazy, chain(self.model.parameters(), self.model.buffers()))):
            self._draw_lazy_weights()
        self._has_norms = bool(tracking_norms(self.model))
        self._backpropagation = Backpropagation(self.model, workload, recipe, runtime)
        self._scaling = self._backpropagation.scaling
        self._average = WeightAverage(self.model, mode.average) if mode.average else None
        self.trained = nn.ModuleList([self.model, self._scaling, *filter(None, [self._average])])
        """All that training changes, and that going back to an earlier point must restore."""
        self.durations: list[float] = []
        """The training seconds of each interval, those of discarded scouts included."""
        self.seconds = self.uncontended_seconds = 0.0
        self._stream: Iterator[Weighted] = iter(())
        self._stream_at = -1
        self._weights: list[nn.Parameter] = []

    def train(self, optimizer: Optimizer, interval: int) -> Epoch:
        """Train one interval, then validate. The row's `val_score` is NaN if it diverged."""
        budget, schedule = self.budget, self.mode.schedule
        numbers = budget.batches_of(interval)
        batches = self._batches(numbers)
        passes: list[_Pass] = []
        norms: list[torch.Tensor] = []
        latest: deque[Any] = deque(maxlen=MEASURED_BATCHES + 1)
        self._weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        seed_global_generators(stream_seed(self.seed, "dropout", interval))
        # In a task of steps, how often it is validated does not change what is trained.
        seeds = stream_seed(self.seed, "dropout", interval if budget.batches_per_epoch else 0)
        self.model.train()
        measures_norms = self._has_norms and bool(self._average or hasattr(optimizer, "eval"))

        began_uncontended, began = uncontended_now(self.runtime), self.runtime.now()
        with self._scaling.interval(optimizer, self._weights):
            groups = batched(batches, budget.accumulate)  # noqa: B911 (the last may be short)
            for step, group in zip(budget.steps_of(interval), groups, strict=True):
                if schedule:
                    scale_learning_rates(optimizer, schedule.multiplier(step, budget))
                done, norm = self._step(optimizer, group, seeds + numbers.start + len(passes))
                passes += done
                norms.append(norm)
                if self._average:
                    self._average.update()
                if measures_norms:
                    latest.extend(batch for batch, _ in group)
                self.on_progress()
        self.model.zero_grad()
        # The last batch is left out: it may be tiny, and would count like a full one.
        self._measure_batch_statistics(optimizer, list(latest)[:-1] or latest)
        self.durations.append(self.runtime.now() - began)
        self.seconds += self.durations[-1]
        self.uncontended_seconds += uncontended_now(self.runtime) - began_uncontended

        row = self._validated(optimizer, interval, passes, norms)
        self.memory.sample(self.model, optimizer)
        return row

    def _step(
        self, optimizer: Optimizer, group: Sequence[Weighted], seed: int
    ) -> tuple[list[_Pass], torch.Tensor]:
        by_closure = self.mode.closure or needs_closure(optimizer)
        graph = self.mode.second_order or needs_graph(optimizer)
        if self._scaling.enabled and (by_closure or graph):
            raise InputError(
                "closures and second-order gradients cannot train in fp16. "
                "Give the task `precision: fp32`"
            )
        first = self._gradients(optimizer, group, seed, graph=graph)
        if not by_closure:
            self._scaling.step(optimizer)
            return first

        def closure() -> Any:
            passes, _ = self._gradients(optimizer, group, seed, graph=graph)
            return sum(one.loss * share for one, share in zip(passes, _shares(group), strict=True))

        # Running statistics count each batch once, and not at the weights that a step probes.
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        optimizer.step(closure)
        for buffer, before in buffers:
            buffer.copy_(before)
        return first

    @torch.enable_grad()
    def _gradients(
        self, optimizer: Optimizer, group: Sequence[Weighted], seed: int, *, graph: bool
    ) -> tuple[list[_Pass], torch.Tensor]:
        """Leaves the clipped gradient of the batches' mean loss on the weights. Gives its norm."""
        optimizer.zero_grad()
        for weight in self._weights:  # The optimizer may hold only some of them.
            weight.grad = None
        passes = []
        for number, ((batch, size), share) in enumerate(zip(group, _shares(group), strict=True)):
            # Seeded at each pass, so an optimizer that draws numbers cannot shift the masks.
            self._seed_pass(seed + number)
            loss, outputs = self._backpropagation.run(batch, share, second_order=graph)
            passes.append(_Pass(loss, size, outputs))
        self._scaling.unscale()
        gradients = [weight.grad for weight in self._weights if weight.grad is not None]
        if any(gradient.is_sparse for gradient in gradients):
            gradients = self._dense_gradients(optimizer)
        norm, limit = get_total_norm(gradients), self.recipe.clip_norm
        # Only a CPU can look at the norm without waiting for it.
        if limit and not (norm.is_cpu and norm.item() < limit):
            clip_grads_with_norm_(self._weights, limit, norm)
        return passes, norm

    def _validated(
        self, optimizer: Optimizer, interval: int, passes: list[_Pass], norms: list[torch.Tensor]
    ) -> Epoch:
        losses, weights, outputs = zip(*passes, strict=True)
        sizes, metric = torch.tensor(weights, dtype=torch.float64), self.recipe.metric
        train_loss = float(torch.stack(losses).cpu().double() @ sizes / sizes.sum())
        # Under loss scaling an infinite gradient is routine: it skips the step and rescales.
        healthy = math.isfinite(train_loss) and (
            self._scaling.enabled or bool(torch.stack(norms).isfinite().all())
        )
        with self.scored_weights(optimizer):
            val_loss, val_score = self.validate() if healthy else (math.nan, math.nan)
        lr = optimizer.param_groups[0].get("lr")
        return Epoch(
            epoch=interval,
            step=self.budget.steps_of(interval).stop,
            optimizer="",
            lr=None if lr is None else float(lr),
            train_loss=train_loss,
            train_score=(
                train_loss if metric == "loss" else self.workload.training_score(metric, outputs)
            ),
            val_loss=val_loss,
            val_score=val_score,
            epoch_equivalents=len(self.durations),
            train_seconds=self.seconds,
            ended_at=datetime.now(UTC),
        )

    def validate(self) -> tuple[float, float]:
        """The loss and the primary metric on `val`. The metric is NaN unless it is finite."""
        metric = self.recipe.metric
        scores = self.evaluate("val", only=metric).compute()
        is_sound = math.isfinite(scores[metric]) and not math.isnan(scores["loss"])
        return scores["loss"], scores[metric] if is_sound else math.nan

    @torch.no_grad()
    def evaluate(self, split: str, only: str | None = None, most: int | None = None) -> Evaluation:
        """One pass over a split, or over its first `most` batches."""
        self.model.eval()
        evaluation = self.workload.evaluation(only)
        batches = islice(self.workload.splits[split].evaluation(self.sampling), most)
        for number, (batch, weight) in enumerate(batches):
            if self.workload.seeds_every_generator:  # A loss that draws noise is scored alike.
                seed_global_generators(stream_seed(1, "evaluation", number))
            with self._autocast():
                evaluation.update(self.model, batch, weight)
            self.on_progress()
        return evaluation

    def scored_weights(self, optimizer: Optimizer | None = None) -> AbstractContextManager[None]:
        """In this block the model holds the mode's average, or what its optimizer wants scored."""
        if self._average:
            return self._average.applied()
        return nullcontext() if optimizer is None else evaluation_weights(optimizer)

    def copy_weights(self, optimizer: Optimizer | None = None) -> dict[str, Any]:
        """The weights as they are scored."""
        with self.scored_weights(optimizer):
            return deepcopy(self.model.state_dict())

    def warm_up(self) -> None:
        """Get ready for the shapes of the first and the last batch, off the clock."""
        numbers = sorted({0, (self.budget.batches_per_epoch or 1) - 1})
        batches = [next(self.workload.batches(self.sampling, number))[0] for number in numbers]
        self._backpropagation.warm_up(batches)

    def loss(self, batch: Any) -> torch.Tensor:
        with self._autocast():
            return self.workload.loss(self.model, batch)

    def state_dict(self) -> dict[str, Any]:
        """No generator's state is needed: every stream follows from the seed and the step."""
        return {
            "trained": self.trained.state_dict(),
            "durations": self.durations,
            "uncontended_seconds": self.uncontended_seconds,
            "memory": (self.memory.peak_bytes, self.memory.optimizer_bytes),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.trained.load_state_dict(state["trained"])
        self.durations = list(state["durations"])
        self.seconds, self.uncontended_seconds = sum(self.durations), state["uncontended_seconds"]
        self.memory.peak_bytes, self.memory.optimizer_bytes = state["memory"]

    def rewind(self) -> None:
        """Forget the place in the batches, after an interval that was cut short."""
        self._stream_at = -1

    def _batches(self, numbers: range) -> Iterator[Weighted]:
        """The stream goes on from one interval to the next, unless a scout or a resume moves it."""
        if self._stream_at != numbers.start:
            self._stream = self.workload.batches(self.sampling, numbers.start)
            if not self.budget.batches_per_epoch:  # Finding the place is not training.
                self._stream = chain([next(self._stream)], self._stream)
        self._stream_at = numbers.stop
        return islice(self._stream, len(numbers))

    def _seed_pass(self, seed: int) -> None:
        if self.workload.seeds_every_generator:
            seed_global_generators(seed % 2**32)
        else:
            self.runtime.generator.manual_seed(seed)

    def _dense_gradients(self, optimizer: Optimizer) -> list[torch.Tensor]:
        """Sparse gradients become dense if the optimizer needs that, else give their values."""
        densify_gradients(optimizer)
        gradients = (weight.grad for weight in self._weights if weight.grad is not None)
        return [one.coalesce().values() if one.is_sparse else one for one in gradients]

    def _measure_batch_statistics(self, optimizer: Optimizer, batches: Sequence[Any]) -> None:
        """Batch norm's running statistics belong to the training weights, not the scored ones."""
        if self._average:
            self._average.measure(batches, self.loss)
        elif has_evaluation_weights(optimizer):
            with evaluation_weights(optimizer):
                measure_batch_statistics(self.model, batches, self.loss)

    def _draw_lazy_weights(self) -> None:
        batch, _ = next(self.workload.batches(self.sampling, 0))
        if self.workload.seeds_every_generator:  # Reading the batch has moved the generators.
            seed_global_generators(stream_seed(self.seed, "weights", 1))
        self.model.eval()
        self.loss(batch)


def _shares(group: Sequence[Weighted]) -> list[float]:
    """Each batch's share of its step, so that accumulating equals one large batch."""
    if len(group) == 1:
        return [1]
    total = sum(weight for _, weight in group)
    return [weight / (total or 1) for _, weight in group]
