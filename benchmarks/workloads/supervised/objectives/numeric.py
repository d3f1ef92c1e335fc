"""Objectives whose target is one number: counts and regression."""

import torch
from torch.nn import functional

from benchmarks.errors import InputError
from benchmarks.workloads.supervised.objectives.objective import Objective


class Counts(Objective):
    """Poisson regression. Predictions are log mu, exposure included."""

    def _shaped(self, output: torch.Tensor, rows: int) -> torch.Tensor:
        return _one_each(output, rows)

    def _loss(self, predictions: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.poisson_nll_loss(predictions, labels)

    def _score(self, predictions: torch.Tensor, labels: torch.Tensor) -> float:
        log_mu, y = predictions.double(), labels.double()
        return 2 * float((log_mu.exp() - y + torch.xlogy(y, y) - y * log_mu).mean())

    def _metrics(self, predictions: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
        return {
            "deviance": self._score(predictions, labels),
            "calibration": float(predictions.double().exp().sum() / labels.double().sum()),
        }


class Regression(Objective):
    """Models and the loss work in units of `target_scale`, so one rate suits any target."""

    def _shaped(self, output: torch.Tensor, rows: int) -> torch.Tensor:
        return _one_each(output, rows) * self.target_scale

    def _loss(self, predictions: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return ((predictions - labels) / self.target_scale).square().mean()

    def _score(self, predictions: torch.Tensor, labels: torch.Tensor) -> float:
        return float((predictions.double() - labels).square().mean().sqrt())

    def _metrics(self, predictions: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
        return {
            "rmse": self._score(predictions, labels),
            "mae": float((predictions.double() - labels).abs().mean()),
        }


def _one_each(output: torch.Tensor, rows: int) -> torch.Tensor:
    # Any other shape would broadcast against the labels and give a wrong loss silently.
    if output.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"the model returned shape {tuple(output.shape)} for {rows} examples. "
            f"Return one number each: ({rows}, 1)"
        )
    return output.reshape(rows)
