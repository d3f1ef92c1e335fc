"""Scoring a model on a split, one batch at a time."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from benchmarks.errors import InputError

type OfBatch = Callable[[Any, Any], Any]
"""A function of the model and a batch."""
type Curve = tuple[NDArray[np.float64], NDArray[np.float64]]


class Evaluation(ABC):
    """One pass over a split. `update` runs in the task's precision, without gradients."""

    @abstractmethod
    def update(self, model: nn.Module, batch: Any, weight: float) -> None: ...

    @abstractmethod
    def compute(self) -> dict[str, float]:
        """`loss` and the metrics. Any of them may be NaN."""

    def roc(self) -> Curve | None:
        """False and true positive rates, for a classifier."""
        return None


class Means(Evaluation):
    """Weighted means of what functions give for each batch, and what torchmetrics objects count."""

    def __init__(
        self,
        loss: OfBatch,
        metrics: OfBatch | Mapping[str, Any] | None = None,
        predict: OfBatch | None = None,
    ) -> None:
        named = metrics if isinstance(metrics, Mapping) else {}
        self._loss, self._predict = loss, predict
        self._together = None if isinstance(metrics, Mapping) else metrics
        self._functions = {name: one for name, one in named.items() if not is_stateful(one)}
        self._objects = {name: deepcopy(one) for name, one in named.items() if is_stateful(one)}
        for metric in self._objects.values():
            metric.reset()
        self._sums: dict[str, Any] = defaultdict(float)
        self._weights: dict[str, float] = defaultdict(float)

    def update(self, model: nn.Module, batch: Any, weight: float) -> None:
        values = self._together(model, batch) if self._together else {}
        if not isinstance(values, Mapping):
            raise InputError(
                f"`metrics` returned a {type(values).__name__}. Return a dict of numbers by name"
            )
        values = {**values, **{name: one(model, batch) for name, one in self._functions.items()}}
        if "loss" not in values:
            values["loss"] = self._loss(model, batch)
        for name, value in values.items():
            self._sums[name] += _number(name, value) * weight
            self._weights[name] += weight
        if self._objects and self._predict:
            predictions, *targets = self._predict(model, batch)
            if predictions.dtype in (torch.bfloat16, torch.float16):
                predictions = predictions.float()
            for metric in self._objects.values():
                metric.to(predictions.device).update(predictions, *targets)

    def compute(self) -> dict[str, float]:
        means = {name: float(total / self._weights[name]) for name, total in self._sums.items()}
        counted = {name: metric.compute() for name, metric in self._objects.items()}
        return means | {name: float(_number(name, value)) for name, value in counted.items()}


def is_stateful(metric: object) -> bool:
    """Whether it works as a torchmetrics object does."""
    return all(hasattr(metric, method) for method in ("update", "compute", "reset"))


def _number(name: str, value: Any) -> Any:
    """A tensor stays on its device, so that the host does not wait for each batch."""
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        return value.detach().double().reshape(())
    if isinstance(value, int | float | np.number | np.bool_):
        return float(value)
    found = f"of shape {tuple(value.shape)}" if hasattr(value, "shape") else type(value).__name__
    raise InputError(f"the metric {name!r} is not one number ({found}). Return the batch's mean")
