"""One job in one process: train a slice at a time, and store what each slice adds."""

import gc
import time
import traceback
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

from analysis.errors import StudyError
from analysis.store import Folder, without_credentials
from benchmarks.calibration import Calibration
from benchmarks.errors import InputError
from benchmarks.runtime import Runtime
from benchmarks.training import Strategy, conclude, start
from ray_jobs.job import Job, Update, canonical
from ray_jobs.worker import provenance
from ray_jobs.worker.checkpoints import Checkpoint, remove_checkpoints, save_weights

SLICE_SECONDS = 2.0
"""A trial's files are rewritten at most this often."""
_ATTEMPTS = 2
_MOST_ERROR_CHARACTERS = 8000


class Execution:
    """A crash is retried, then stored as the trial's failure. A store's fault raises StudyError."""

    def __init__(self, job: Job, runtime: Runtime, *, can_restart: bool = False) -> None:
        """With `can_restart`, it raises what calls for a new process: an exit, or a GPU's crash."""
        self._job, self._runtime, self._can_restart = job, runtime, can_restart
        self._attempt: _Attempt | None = None
        self._crashes = 0

    def advance(self) -> Update:
        if self._attempt is None and (stored := _stored_result(self._job)):
            return stored
        try:
            if self._attempt is None:
                _free_earlier_trials()
                self._attempt = _Attempt(self._job, self._runtime)
            return self._attempt.advance()
        except StudyError:
            raise
        except (Exception, SystemExit) as crash:
            self._attempt = None
            self._crashes += 1
            if self._can_restart and (self._runtime.gpus or isinstance(crash, SystemExit)):
                raise
            if self._crashes < _ATTEMPTS:
                return Update(self._job.key, epoch=0)
            return store_failure(self._job, traceback.format_exc())


def store_failure(job: Job, trace: str) -> Update:
    """The error's first line is its cause, and the traceback follows."""
    if stored := _stored_result(job):
        return stored
    trace = without_credentials(trace).strip()
    unindented = [line for line in trace.splitlines() if line and not line.startswith(" ")]
    after_frames = trace.rpartition('\n  File "')[2].splitlines()
    cause = next((line for line in after_frames if line in unindented), trace)
    error = f"{cause}\n\n{trace[-_MOST_ERROR_CHARACTERS:]}" if cause != trace else trace
    job.study.write("trials", job.key, [_trial_row(job, status="failed", error=error)])
    return Update(job.key, epoch=0, status="failed", notes=(f"failed: {cause}",))


def _free_earlier_trials() -> None:
    """A model in a reference cycle would hold its memory."""
    gc.collect()


def _stored_result(job: Job) -> Update | None:
    """A worker can die between storing its trial and saying so. That result must stay whole."""
    for row in job.study.read("trials", ["status"], [job.key]).to_pylist():
        if row["status"] != "failed":
            remove_checkpoints(job.study, [job.key])
            return Update(job.key, epoch=0, status=row["status"])
    return None


def _trial_row(job: Job, **columns: Any) -> dict[str, Any]:
    return {
        "identity": job.identity,
        "settings": job.settings,
        "execution": uuid.uuid4().hex,
        "finished_at": datetime.now(UTC),
        "versions": provenance.versions(),
        "commit": job.commit,
        "precision": job.trial.task.precision,
        **columns,
    }


class _Attempt:
    def __init__(self, job: Job, runtime: Runtime) -> None:
        if canonical(job.trial.settings(job.paths)) != job.settings:
            raise InputError(
                "a plug-in's source on this worker is not the one that the run began with"
            )
        self._job, self._runtime = job, runtime
        self._started_at, self._started = datetime.now(UTC), time.monotonic()
        self._saved = self._started
        self._notes: list[str] = []
        self._rows_written: dict[Folder, int] = {}
        # Other code, threads or hardware would finish a trial that neither would have given.
        setting = f"{job.identity} {provenance.versions()} {runtime.threads} {runtime.device.type}"
        self._checkpoint = Checkpoint(job.study, job.key, setting)
        self._strategy = self._resumed()
        self._calibration = Calibration(runtime)

    def advance(self) -> Update:
        strategy, deadline = self._strategy, time.monotonic() + SLICE_SECONDS
        while not strategy.done:
            began = time.monotonic()
            strategy.advance()
            now = time.monotonic()
            self._calibration.sample(now - began)
            if not strategy.done and now - self._saved >= self._job.checkpoints.every_seconds:
                self._save()
            if now >= deadline:
                break
        self._write_history()
        epochs = strategy.history.epochs
        update = Update(self._job.key, len(epochs), epochs[-1].val_score if epochs else None)
        if strategy.done:
            update = replace(update, status=self._store_outcome())
        notes, self._notes = tuple(self._notes), []
        return replace(update, notes=notes)

    def _resumed(self) -> Strategy:
        job = self._job
        strategy = start(job.trial, job.paths, self._runtime)
        try:
            if state := self._checkpoint.load():
                strategy.load_state_dict(state)
                self._notes.append(f"resumes after epoch {len(strategy.history.epochs)}")
        except StudyError:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0]
            self._notes.append(
                f"starts over, since {self._checkpoint.location} cannot be used: {cause}"
            )
            return start(job.trial, job.paths, self._runtime)
        return strategy

    def _save(self) -> None:
        self._check_lease()
        try:
            self._checkpoint.save(self._strategy.state_dict())
            self._saved = time.monotonic()
        except StudyError:
            raise
        except Exception as error:
            # An optimizer that cannot save its state can still be measured.
            self._notes.append(f"goes on without checkpoints: {type(error).__name__}: {error}")
            self._saved = float("inf")

    def _check_lease(self) -> None:
        if not self._job.lease.stands():
            raise StudyError(
                f"the run that started this trial no longer holds {self._job.study.files.location}"
            )

    def _write_history(self) -> None:
        self._check_lease()
        history = self._strategy.history
        folders: dict[Folder, list[Any]] = {
            "events": history.events,
            "rounds": history.scouts,
            "epochs": history.epochs,
        }
        for folder, records in folders.items():
            written = self._rows_written.get(folder, -1 if folder == "epochs" else 0)
            if len(records) != written:
                self._write(folder, records)
                self._rows_written[folder] = len(records)

    def _write(self, folder: Folder, records: Any) -> None:
        self._job.study.write(folder, self._job.key, map(vars, records))

    def _store_outcome(self) -> Literal["finished", "diverged"]:
        job, runtime, outcome = self._job, self._runtime, conclude(self._strategy)
        self._check_lease()
        self._write("metrics", outcome.metrics)
        if outcome.roc:
            self._write("roc", outcome.roc)
        if job.checkpoints.keep_best_weights and job.trial.scores_test:
            save_weights(job.study, job.key, outcome.weights)
        row = _trial_row(
            job,
            **vars(outcome.summary),
            started_at=self._started_at,
            wall_seconds=time.monotonic() - self._started,
            calibration_seconds=self._calibration.seconds,
            device=runtime.name(),
            threads=runtime.threads,
            gpu_share=runtime.gpus,
        )
        job.study.write("trials", job.key, [row])
        self._checkpoint.remove()
        return outcome.summary.status
