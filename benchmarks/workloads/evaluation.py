"""Scoring a model on a split, one batch at a time."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, MutableMapping
from copy import copy, deepcopy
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
    """Weighted means of what functions give for each batch, and what torchmetrics objects count.

    Given `only`, it skips the forward passes that neither that metric nor the loss needs.
    """

    def __init__(
        self,
        loss: OfBatch,
        metrics: OfBatch | Mapping[str, Any] | None = None,
        predict: OfBatch | None = None,
        only: str | None = None,
    ) -> None:
        named = metrics if isinstance(metrics, Mapping) else {}
        named = {name: one for name, one in named.items() if only is None or name in (only, "loss")}
        self._loss, self._predict, self._only = loss, predict, only
        self._together = None if isinstance(metrics, Mapping) else metrics
        self._functions = {name: one for name, one in named.items() if not is_stateful(one)}
        self._objects = {name: deepcopy(one) for name, one in named.items() if is_stateful(one)}
        for metric in self._objects.values():
            metric.reset()
        self._sums: dict[str, Any] = defaultdict(float)
        self._weights: dict[str, float] = defaultdict(float)

    def update(self, model: nn.Module, batch: Any, weight: float) -> None:
        if not weight:  # Its means are of nothing, and often NaN.
            return
        values = self._together(model, own_copy(batch)) if self._together else {}
        if not (isinstance(values, Mapping) and all(isinstance(name, str) for name in values)):
            raise InputError(
                f"`metrics` returned a {type(values).__name__}. Return a dict of numbers by name"
            )
        if self._only == "loss" and "loss" not in values:
            self._together, values = None, {}
        values = {**values}
        values |= {name: one(model, own_copy(batch)) for name, one in self._functions.items()}
        if "loss" not in values:
            values["loss"] = self._loss(model, batch)
        for name, value in values.items():
            self._sums[name] += _number(name, value) * weight
            self._weights[name] += weight
        if self._objects and self._predict:
            arguments = _for_update(self._predict(model, own_copy(batch)))
            for metric in self._objects.values():
                metric.to(next(model.parameters()).device).update(*arguments)

    def compute(self) -> dict[str, float]:
        if not self._weights:
            raise InputError("`weight` is 0 for every batch of a split, so it has no mean")
        means = {name: float(total / self._weights[name]) for name, total in self._sums.items()}
        counted = {name: metric.compute() for name, metric in self._objects.items()}
        return means | {name: float(_number(name, value)) for name, value in counted.items()}


def own_copy(batch: Any) -> Any:
    """A batch is used more than once, so what `batch.pop("labels")` does must not last."""
    return copy(batch) if isinstance(batch, MutableMapping | list) else batch


def _for_update(predicted: Any) -> list[Any]:
    if not isinstance(predicted, tuple | list):
        raise InputError(
            f"`predict` returned a {type(predicted).__name__}. Return `(predictions, targets)`"
        )
    half = (torch.bfloat16, torch.float16)
    return [one.float() if getattr(one, "dtype", None) in half else one for one in predicted]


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
