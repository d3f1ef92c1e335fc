"""One trial's MLflow run, brought level with the store's rows."""

import hashlib
import json
import time
from collections.abc import Mapping
from itertools import batched

from mlflow import MlflowClient
from mlflow.entities import Param, Run, RunTag

from analysis.store import TrialKey
from analysis.store.study import file_stem
from ray_jobs.mirror.experiments import STUDY_TAG
from ray_jobs.mirror.rows import CURVES, Row, Rows, is_finite
from ray_jobs.terminal import label

TRIAL_TAG = "roulette.trial"
_PARAMS_TAG, _EXECUTION_TAG = "roulette.params", "roulette.execution"
_PROVENANCE = (
    "status",
    "error",
    "device",
    "precision",
    "threads",
    "gpu_share",
    "commit",
    "versions",
    "reused_from",
)
# MLflow takes 1,000 points at once. A batch of whole epochs arrives whole or not at all.
_EPOCHS_PER_BATCH = 900 // len(CURVES)


class TrialRun:
    def __init__(self, client: MlflowClient, run: Run, *, is_new: bool = False) -> None:
        self._client, self._id = client, run.info.run_id
        self._params_digest = run.data.tags[_PARAMS_TAG]
        self._status = run.info.status
        self._started: int = run.info.start_time
        self.ended: int = run.info.end_time or self._started
        self._has_params = bool(run.data.params)
        self.has_results = run.data.tags.get("status") in ("finished", "diverged")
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
                if name in ("study", STUDY_TAG)
            },
            **{name: str(value) for name, value in trial._asdict().items()},
            "mlflow.parentRunId": parent.info.run_id,
            TRIAL_TAG: file_stem(trial),
            _PARAMS_TAG: _digest(params),
        }
        run = client.create_run(parent.info.experiment_id, rows.started, tags, label(trial))
        return cls(client, run, is_new=True)

    def shows(self, trial: Row | None) -> bool:
        """Whether the run already holds all of this stored trial."""
        return (
            trial is not None
            and trial["execution"] == self._execution
            and self._status == _status(trial)
            and self.ended >= self._started
        )

    def contradicts(self, params: Mapping[str, str], rows: Rows) -> bool:
        """Whether it holds what the store no longer does. MLflow cannot take a value back."""
        if self._params_digest != _digest(params):
            return True
        if self.has_results:
            return rows.trial is None or rows.trial["execution"] != self._execution
        logged = self._logged_losses()
        stored = {rows.position(row): row["train_loss"] for row in rows.epochs}
        # A trial that is replaying epochs after a restart may yet arrive at the same numbers.
        epochs = logged.keys() if rows.trial else logged.keys() & stored.keys()
        return any(logged[epoch] != stored.get(epoch) for epoch in epochs)

    def update(self, params: Mapping[str, str], rows: Rows) -> None:
        if not self._has_params:
            self._client.log_batch(self._id, params=[Param(*pair) for pair in params.items()])
            self._has_params = True
        logged = self._logged_losses()
        fresh = [row for row in rows.epochs if rows.position(row) not in logged]
        for batch in batched(fresh, _EPOCHS_PER_BATCH, strict=False):
            self._client.log_batch(self._id, metrics=list(rows.curve_points(batch)))
            logged |= {
                rows.position(row): row["train_loss"]
                for row in batch
                if is_finite(row["train_loss"])
            }
        if rows.trial is not None:
            self._end(rows.trial, rows)
        elif self._status != "RUNNING":
            self._client.update_run(self._id, status="RUNNING")
            self._status = "RUNNING"

    def abandon(self) -> None:
        """The driver has stopped, so a run that is still open was cut short."""
        if self._status == "RUNNING":
            self._terminate("KILLED", round(time.time() * 1000))

    def delete(self) -> None:
        self.abandon()
        self._client.delete_run(self._id)

    def _end(self, trial: Row, rows: Rows) -> None:
        tags = {
            name: str(trial[name] if trial[name] is not None else "")[:5000] for name in _PROVENANCE
        }
        tags[_EXECUTION_TAG] = trial["execution"]
        self._client.log_batch(
            self._id, list(rows.final_points()), tags=[RunTag(*pair) for pair in tags.items()]
        )
        self._terminate(_status(trial), rows.ended)
        self._execution = trial["execution"]
        self.has_results, self._losses = trial["status"] != "failed", None

    def _terminate(self, status: str, moment: int) -> None:
        # The start was read from one node's clock, and the end may be from another's.
        ended = max(moment, self._started)
        self._client.set_terminated(self._id, status, ended)
        self._status, self.ended = status, ended

    def _logged_losses(self) -> dict[int, float]:
        if self._losses is None:
            history = self._client.get_metric_history(self._id, "train_loss")
            self._losses = {point.step: point.value for point in history}
        return self._losses


def _status(trial: Row) -> str:
    return "FAILED" if trial["status"] == "failed" else "FINISHED"


def _digest(params: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(params, sort_keys=True).encode()).hexdigest()[:16]
