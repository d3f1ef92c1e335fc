"""A running average of a model's weights, to score and save in place of the latest ones."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from roulette_core.batch_statistics import MEASURED_BATCHES as MEASURED_BATCHES
from roulette_core.batch_statistics import measure_batch_statistics, tracking_norms
from roulette_core.settings import checked_window


class WeightAverage(nn.Module):
    """The weights of about the last `window` of the steps so far, averaged.

    Step t enters with the weight 1 / (1 + window * (t - 1)), so the average is never far behind
    early on, and needs no run's length. Build it once the model is on its device. Its state is
    all in buffers, and the model is not among its children.

    >>> model = nn.Linear(1, 1, bias=False)
    >>> average = WeightAverage(model, window=1)
    >>> for value in (1.0, 2.0, 6.0):
    ...     _ = nn.init.constant_(model.weight, value)
    ...     average.update()
    >>> with average.applied():
    ...     model.weight.item()
    3.0
    """

    steps: torch.Tensor
    measured_at: torch.Tensor
    _model: nn.Module

    def __init__(self, model: nn.Module, window: float = 0.1) -> None:
        super().__init__()
        self.window = checked_window(window)
        vars(self)["_model"] = model
        self._weights: list[torch.Tensor] = list(model.parameters())
        self._norms = tracking_norms(model)
        self._moving = self._norms  # The others were frozen at the last step.
        for index, tensor in enumerate(self._live()):
            # In 16 bits, a small share of a small step rounds to nothing.
            exact = torch.promote_types(tensor.dtype, torch.float32)
            self.register_buffer(str(index), tensor.detach().to(exact, copy=True))
        self.register_buffer("steps", torch.tensor(0, device="cpu"))
        self.register_buffer("measured_at", torch.tensor(0, device="cpu"))

    @torch.no_grad()
    def update(self) -> None:
        """Call this after each of the optimizer's steps."""
        means = self._held()[: len(self._weights)]
        weights = [
            weight if weight.dtype == mean.dtype else weight.to(mean.dtype)
            for weight, mean in zip(self._weights, means, strict=True)
        ]
        torch._foreach_lerp_(means, weights, 1 / (1 + self.window * int(self.steps)))
        self.steps += 1
        self._moving = [norm for norm in self._norms if norm.training]

    @contextmanager
    def applied(self, batches: Iterable[Any] = ()) -> Iterator[None]:
        """Inside the block the model holds the average. Its own values come back bit for bit.

        A model with batch normalisation needs training `batches`, unless it was measured since
        the last update.
        """
        if self.measured_at != self.steps:
            self.measure(batches)
        with _holding(self._live(), self._held()):
            yield

    @torch.no_grad()
    def measure(self, batches: Iterable[Any], forward: Callable[[Any], Any] | None = None) -> None:
        """Measure the averaged weights' own batch statistics, on the first few training batches.

        The model's running statistics belong to other weights. A batch is the model's input, or
        a sequence that starts with it; `forward(batch)` runs the model on any other kind.
        """
        if self._norms:
            count, own = len(self._weights), list(self._model.buffers())
            with _holding(self._weights, self._held()[:count]), _holding(own, own):
                measure_batch_statistics(self._model, batches, forward, norms=self._moving)
                torch._foreach_copy_(self._held()[count:], self._live()[count:])
        self.measured_at.copy_(self.steps)

    def _live(self) -> list[torch.Tensor]:
        statistics: list[Any] = [
            tensor for norm in self._norms for tensor in (norm.running_mean, norm.running_var)
        ]
        return self._weights + statistics

    def _held(self) -> list[Any]:
        """The average's counterpart of each live tensor."""
        return list(self._buffers.values())[:-2]


@contextmanager
def _holding(tensors: list[torch.Tensor], values: list[torch.Tensor]) -> Iterator[None]:
    before = [tensor.detach().clone() for tensor in tensors]
    with torch.no_grad():
        torch._foreach_copy_(tensors, values)
    try:
        yield
    finally:
        with torch.no_grad():
            torch._foreach_copy_(tensors, before)
