"""One trial's MLflow run, brought level with the store's rows."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from analysis.store import TrialKey
from analysis.store.study import file_stem
from ray_jobs.mirror.names import key
from ray_jobs.terminal import label

Row = Mapping[str, Any]

TRIAL_TAG = "roulette.trial"
_PARAMS_TAG, _EXECUTION_TAG = "roulette.params", "roulette.execution"
_CURVES = ("train_loss", "train_score", "val_loss", "val_score", "lr", "epoch_equivalents")
_TOTALS = ("epochs", "best_epoch", "epoch_equivalents", "train_seconds")
_PROVENANCE = (
    "status",
    "error",
    "device",
    "precision",
    "threads",
    "gpu_share",
    "commit",
    "versions",
)
# MLflow takes 1,000 points at once. A batch of whole epochs arrives whole or not at all.
_EPOCHS_PER_BATCH = 900 // len(_CURVES)


@dataclass(frozen=True)
class Rows:
    """What the store holds for a trial."""

    trial: Row | None
    epochs: Sequence[Row]
    metrics: Sequence[Row]


class TrialRun:
    def __init__(self, client: MlflowClient, run: Run, *, is_new: bool = False) -> None:
        self._client, self._id = client, run.info.run_id
        self._params_digest = run.data.tags[_PARAMS_TAG]
        self._status = run.info.status
        self._has_params = bool(run.data.params)
        self._has_results = run.data.tags.get("status") in ("finished", "diverged")
        self._execution = run.data.tags.get(_EXECUTION_TAG)
        self._losses: dict[int, float] | None = {} if is_new else None

    @classmethod
    def create(
        cls,
        client: MlflowClient,
        parent: Run,
        trial: TrialKey,
        params: Mapping[str, str],
        rows: Rows,
    ) -> TrialRun:
        tags = {
            **{
                name: value
                for name, value in parent.data.tags.items()
                if name in ("study", "roulette.study")
            },
            **{name: str(value) for name, value in trial._asdict().items()},
            "mlflow.parentRunId": parent.info.run_id,
            TRIAL_TAG: file_stem(trial),
            _PARAMS_TAG: _digest(params),
        }
        started = (rows.trial or {}).get("started_at") or (
            rows.epochs[0]["ended_at"] if rows.epochs else None
        )
        run = client.create_run(
            parent.info.experiment_id, started and _millis(started), tags, label(trial)
        )
        return cls(client, run, is_new=True)

    def shows(self, trial: Row | None) -> bool:
        """Whether the run already holds all of this stored trial."""
        return (
            trial is not None
            and trial["execution"] == self._execution
            and self._status == _status(trial)
        )

    def contradicts(self, params: Mapping[str, str], rows: Rows) -> bool:
        """Whether it holds what the store no longer does. MLflow cannot take a value back."""
        if self._params_digest != _digest(params):
            return True
        if self._has_results:
            return rows.trial is None or rows.trial["execution"] != self._execution
        logged, stored = (
            self._logged_losses(),
            {row["epoch"]: row["train_loss"] for row in rows.epochs},
        )
        # A trial that is replaying epochs after a restart may yet arrive at the same numbers.
        epochs = logged.keys() if rows.trial else logged.keys() & stored.keys()
        return any(logged[epoch] != stored.get(epoch) for epoch in epochs)

    def update(self, params: Mapping[str, str], rows: Rows) -> None:
        if not self._has_params:
            self._client.log_batch(self._id, params=[Param(*pair) for pair in params.items()])
            self._has_params = True
        logged = self._logged_losses()
        fresh = [row for row in rows.epochs if row["epoch"] not in logged]
        for start in range(0, len(fresh), _EPOCHS_PER_BATCH):
            batch = fresh[start : start + _EPOCHS_PER_BATCH]
            self._client.log_batch(self._id, metrics=list(_curve_points(batch)))
            logged |= {
                row["epoch"]: row["train_loss"] for row in batch if math.isfinite(row["train_loss"])
            }
        if rows.trial is not None:
            self._end(rows.trial, rows.metrics)
        elif self._status != "RUNNING":
            self._client.update_run(self._id, status="RUNNING")
            self._status = "RUNNING"

    def abandon(self) -> None:
        """The driver has stopped, so a run that is still open was cut short."""
        if self._status == "RUNNING":
            self._client.set_terminated(self._id, "KILLED")
            self._status = "KILLED"

    def delete(self) -> None:
        self.abandon()
        self._client.delete_run(self._id)

    def _end(self, trial: Row, metrics: Sequence[Row]) -> None:
        ended = _millis(trial["finished_at"])
        # One score for each corruption and severity would bury the rest.
        finals = {
            key(f"{row['split']}/{row['metric']}"): row["value"]
            for row in metrics
            if "/" not in row["split"]
        }
        finals |= {f"total/{name}": trial[name] for name in _TOTALS}
        tags = {
            name: str(trial[name] if trial[name] is not None else "")[:5000] for name in _PROVENANCE
        }
        tags[_EXECUTION_TAG] = trial["execution"]
        points = [
            Metric(name, value, ended, 0) for name, value in finals.items() if _is_finite(value)
        ]
        self._client.log_batch(
            self._id, metrics=points, tags=[RunTag(*pair) for pair in tags.items()]
        )
        self._client.set_terminated(self._id, _status(trial), ended)
        self._status, self._execution = _status(trial), trial["execution"]
        self._has_results, self._losses = trial["status"] != "failed", None

    def _logged_losses(self) -> dict[int, float]:
        if self._losses is None:
            history = self._client.get_metric_history(self._id, "train_loss")
            self._losses = {point.step: point.value for point in history}
        return self._losses


def _curve_points(epochs: Sequence[Row]) -> Iterator[Metric]:
    for row in epochs:
        for name in _CURVES:
            # MLflow would show infinity as 1.8e308.
            if _is_finite(row[name]):
                yield Metric(name, row[name], _millis(row["ended_at"]), row["epoch"])


def _status(trial: Row) -> str:
    return "FAILED" if trial["status"] == "failed" else "FINISHED"


def _is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _millis(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _digest(params: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(params, sort_keys=True).encode()).hexdigest()[:16]
