"""What the training loop asks of any kind of task."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from benchmarks.errors import InputError
from benchmarks.workloads.evaluation import Curve
from benchmarks.workloads.supervised.data import Batch

Measure = Callable[[torch.Tensor, torch.Tensor], Any]


@dataclass(frozen=True)
class Objective(ABC):
    """Predictions are logits, log expected counts, or values in the target's own unit."""

    score_name: str
    own_loss: Measure | None
    own_score: Measure | None
    target_scale: float

    def predict(self, model_output: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Float32 predictions, with the offset added and a single output squeezed."""
        if not isinstance(model_output, torch.Tensor):
            raise InputError(
                f"the model returned a {type(model_output).__name__}. Return one tensor"
            )
        predictions = self._shaped(model_output.float(), len(batch.labels))
        return predictions if batch.offset is None else predictions + batch.offset

    def loss(self, predictions: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The mean loss, as a scalar tensor."""
        loss = (self.own_loss or self._loss)(predictions, labels)
        if not isinstance(loss, torch.Tensor) or loss.ndim:
            raise InputError("the task's loss must return a scalar tensor: the batch's mean")
        return loss

    def score(self, predictions: torch.Tensor, labels: torch.Tensor) -> float:
        """The primary metric of a whole split; NaN if it or any prediction is not finite."""
        if not _finite(predictions):
            return math.nan
        score = (self.own_score or self._score)(predictions.detach(), labels)
        try:
            return float(score) if math.isfinite(score) else math.nan
        except (TypeError, ValueError) as error:
            raise InputError(f"the score {self.score_name} must return one number") from error

    def value_of(self, metric: str, predictions: torch.Tensor, labels: torch.Tensor) -> float:
        """One metric of a whole split, without the others' cost where that can be."""
        if metric == self.score_name:
            return self.score(predictions, labels)
        if metric == "loss":
            return float(self.loss(predictions, labels))
        return self.metrics(predictions, labels).get(metric, math.nan)

    def metrics(self, predictions: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
        """Every metric of a whole split. One that is undefined or not finite is left out."""
        if not _finite(predictions):
            return {}
        predictions = predictions.detach()
        metrics = {
            "loss": float(self.loss(predictions, labels)),
            **self._metrics(predictions, labels),
            self.score_name: self.score(predictions, labels),
        }
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    def roc(self, predictions: torch.Tensor, labels: torch.Tensor) -> Curve | None:
        """False and true positive rates of the macro one-vs-rest curve, where there is one."""
        return self._roc(predictions.detach(), labels) if _finite(predictions) else None

    def _roc(self, predictions: torch.Tensor, labels: torch.Tensor) -> Curve | None:
        return None

    @abstractmethod
    def _shaped(self, output: torch.Tensor, rows: int) -> torch.Tensor: ...

    @abstractmethod
    def _loss(self, predictions: torch.Tensor, labels: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def _score(self, predictions: torch.Tensor, labels: torch.Tensor) -> float: ...

    @abstractmethod
    def _metrics(self, predictions: torch.Tensor, labels: torch.Tensor) -> dict[str, float]: ...


def _finite(predictions: torch.Tensor) -> bool:
    # The extremes carry any NaN or infinity, and take one pass with no mask to allocate.
    return bool(torch.stack(predictions.detach().aminmax()).isfinite().all())
