"""A trial's rows in the store, as the points and times that MLflow shows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from mlflow.entities import Metric

from analysis.store import TaskEntry
from ray_jobs.mirror.names import key

Row = Mapping[str, Any]

CURVES = ("train_loss", "train_score", "val_loss", "val_score", "lr", "epoch_equivalents")
_COSTS = ("train_seconds", "peak_memory_bytes", "optimizer_state_bytes")


@dataclass(frozen=True)
class Rows:
    task: TaskEntry
    trial: Row | None
    """None while it trains."""
    epochs: Sequence[Row]
    metrics: Sequence[Row]
    study_began: datetime
    """Stands in for the times that an imported run lacks."""

    @property
    def started(self) -> int:
        trial, first = self.trial or {}, self.epochs[0] if self.epochs else {}
        times = trial.get("started_at"), first.get("ended_at"), trial.get("finished_at")
        return millis(min(filter(None, times), default=self.study_began))

    @property
    def ended(self) -> int:
        return millis((self.trial or {}).get("finished_at") or self.study_began)

    def position(self, evaluation: Row) -> int:
        """On a chart's axis: in steps or in epochs, as the task is counted."""
        return evaluation["step" if self.task.steps else "epoch"]

    def curve_points(self, evaluations: Sequence[Row]) -> Iterator[Metric]:
        for row in evaluations:
            values = {name: row[name] for name in CURVES}
            if self.task.steps:
                values["step_equivalents"] = self._in_steps(values.pop("epoch_equivalents"))
            moment = millis(row["ended_at"] or self.study_began)
            yield from _points(values, moment, self.position(row))

    def final_points(self) -> Iterator[Metric]:
        trial = self.trial or {}
        # One score for each corruption and severity would bury the rest.
        finals = {
            key(f"{row['split']}/{row['metric']}"): row["value"]
            for row in self.metrics
            if "/" not in row["split"]
        }
        totals = {name: trial[name] for name in ("epochs", "best_epoch", "epoch_equivalents")}
        if self.task.steps:
            steps = {0: 0} | {row["epoch"]: row["step"] for row in self.epochs}
            totals = {
                "steps": steps.get(trial["epochs"]),
                "best_step": steps.get(trial["best_epoch"]),
                "step_equivalents": self._in_steps(trial["epoch_equivalents"]),
            }
        totals |= {name: trial[name] for name in _COSTS}
        return _points(finals | {f"total/{k}": v for k, v in totals.items()}, self.ended, 0)

    def _in_steps(self, evaluations: float | None) -> float | None:
        """A whole run's last interval may be shorter than the others."""
        if evaluations is None or not (self.task.steps and self.task.eval_every):
            return None
        runs, rest = divmod(evaluations, self.task.epochs)
        return runs * self.task.steps + rest * self.task.eval_every


def millis(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _points(values: Mapping[str, Any], moment: int, position: int) -> Iterator[Metric]:
    # MLflow would show infinity as 1.8e308.
    return (Metric(name, one, moment, position) for name, one in values.items() if is_finite(one))
