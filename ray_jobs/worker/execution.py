"""One job in the process that trains it: train a slice at a time, and store what each adds."""

import gc
import os
import pickle
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

import torch
from threadpoolctl import threadpool_limits

from analysis.errors import StudyError
from analysis.store import Folder
from benchmarks.calibration import Calibration
from benchmarks.errors import InputError
from benchmarks.plugins.inputs import InputRecorder
from benchmarks.runtime import Runtime
from benchmarks.training import conclude, start
from benchmarks.training.strategies.fixed import FixedRun
from benchmarks.trial import canonical, identity_of
from ray_jobs.job import Job, Update
from ray_jobs.locations import on_this_node
from ray_jobs.worker import provenance, watchdog
from ray_jobs.worker.checkpoints import Checkpoint, CheckpointPace, save_weights
from ray_jobs.worker.rows import store_row, stored_result
from ray_jobs.worker.supervisor import Crash, Message, Order, StartOver

SLICE_SECONDS = 2.0
"""A trial's files are rewritten at most this often."""
_SLICE_PER_WRITE, _LONGEST_SLICE = 50, 30.0
"""On a slow store a slice is this many times as long as writing its rows took, up to a limit."""


def execute(order: Order, resume: bool) -> Iterator[Message]:
    """One attempt at a trial. Its last message says how it ended."""
    try:
        job, runtime = pickle.loads(order.payload)
        job = replace(job, paths=on_this_node(job.paths))
        if stored := stored_result(job):
            yield stored
            return
        # An earlier trial's model in a reference cycle would hold its memory. This is quick, as
        # all that the warm process made is frozen.
        gc.collect()
        _give_other_libraries(runtime.threads)
        yield from _Attempt(job, runtime).run(resume)
    except StudyError as fault:
        yield fault
    except (Exception, SystemExit) as error:
        yield Crash(_cause(error), traceback.format_exc())


def _give_other_libraries(threads: int) -> None:
    """A plug-in's NumPy gets the trial's cores, with Ray and without."""
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    if threads > 1:
        threadpool_limits(threads, "blas")


def _cause(error: BaseException) -> str:
    lines = "".join(traceback.format_exception_only(error)).splitlines()
    return next(line for line in lines if not line.startswith(" "))


class _Attempt:
    def __init__(self, job: Job, runtime: Runtime) -> None:
        self._job, self._runtime = job, runtime
        self._started_at, self._started = datetime.now(UTC), time.monotonic()
        if runtime.gpus:
            torch.cuda.init()
        self._inputs = InputRecorder(job.trial, job.paths)
        if canonical(job.trial.settings(job.paths)) != job.settings:
            raise InputError(
                "a plug-in's source on this worker is not the one that the run began with"
            )
        # Other code, threads or hardware would finish a trial that neither would have given.
        setting = identity_of(job.settings), provenance.versions(), runtime.threads, runtime.device
        self._checkpoint = Checkpoint(job.study, job.key, " ".join(map(str, setting)))
        self._strategy = start(job.trial, job.paths, runtime, watchdog.beat)
        self._calibration = Calibration(runtime)
        self._pace = CheckpointPace(job.checkpoints.every_seconds, self._checkpoint)
        self._devices = [runtime.name()]
        self._saved, self._slice_seconds = 0, SLICE_SECONDS
        self._notes: list[str] = []
        self._rows_written: dict[Folder, int] = {}

    def run(self, resume: bool) -> Iterator[Message]:
        strategy = self._strategy
        if resume and (obstacle := self._resume()):
            note = f"starts over, since {self._checkpoint.location} cannot be used: {obstacle}"
            yield Update(self._job.key, epoch=0, notes=(note,))
            yield StartOver()
            return
        if self._notes:
            yield self._update()
        if isinstance(strategy, FixedRun):
            _ = strategy.optimizer  # Building it is start-up, and so no stall.
        while not strategy.done:
            self._train_a_slice()
            self._write_history()
            if not strategy.done:
                yield self._update()
        yield replace(self._update(), score=strategy.best.score, status=self._store_outcome())

    def _resume(self) -> str:
        """Go on from the checkpoint, if there is one. Gives the reason if it cannot be used."""
        try:
            if not (state := self._checkpoint.load()):
                return ""
            if changes := self._inputs.resume(state["inputs"]):
                return changes
            self._strategy.load_state_dict(state["strategy"])
        except StudyError:
            raise
        except Exception as error:
            return str(error).partition("\n")[0] or type(error).__name__
        self._devices = sorted({*state["devices"], *self._devices})
        self._saved = len(self._strategy.history.epochs)
        self._notes.append(f"resumes after epoch {self._saved}")
        return ""

    def _train_a_slice(self) -> None:
        strategy, deadline = self._strategy, time.monotonic() + self._slice_seconds
        while not strategy.done:
            began = time.monotonic()
            with watchdog.watched():
                strategy.advance()
            now = time.monotonic()
            self._calibration.sample(now - began)
            if not strategy.done and self._pace.is_due(now - began, self._state_bytes):
                self._save()
            if now >= deadline:
                break

    def _update(self) -> Update:
        epochs, notes, self._notes = self._strategy.history.epochs, tuple(self._notes), []
        score = epochs[-1].val_score if epochs else None
        return Update(self._job.key, len(epochs), score, notes=notes, saved=self._saved)

    def _state_bytes(self) -> int:
        """Roughly: the weights, the best ones so far, and the optimizer's state."""
        trainer = self._strategy.trainer
        weights = sum(weight.nbytes for weight in trainer.model.parameters())
        return 2 * weights + trainer.memory.optimizer_bytes

    def _save(self) -> None:
        try:
            with self._pace.timing():
                self._check_lease()
                state = {"devices": self._devices, "inputs": self._inputs.record()}
                self._checkpoint.save(state | {"strategy": self._strategy.state_dict()})
            self._saved = len(self._strategy.history.epochs)
        except StudyError:
            raise
        except Exception as error:
            # An optimizer that cannot save its state can still be measured.
            self._notes.append(f"goes on without checkpoints: {type(error).__name__}: {error}")
            self._pace.stop()

    def _check_lease(self) -> None:
        if not self._job.lease.stands():
            raise StudyError(
                f"the run that started this trial no longer holds {self._job.study.files.location}"
            )

    def _write_history(self) -> None:
        began, history = time.monotonic(), self._strategy.history
        self._check_lease()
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
        if not self._job.study.files.is_local:
            wanted = _SLICE_PER_WRITE * (time.monotonic() - began)
            self._slice_seconds = min(max(SLICE_SECONDS, wanted), _LONGEST_SLICE)

    def _write(self, folder: Folder, records: Any) -> None:
        self._job.study.write(folder, self._job.key, map(vars, records))

    def _store_outcome(self) -> Literal["finished", "diverged"]:
        job, runtime = self._job, self._runtime
        with watchdog.watched():
            outcome = conclude(self._strategy)
        self._check_lease()
        self._write("metrics", outcome.metrics)
        if outcome.roc:
            self._write("roc", outcome.roc)
        if job.checkpoints.keep_best_weights and job.trial.scores_test:
            save_weights(job.study, job.key, outcome.weights)
        store_row(
            job,
            **vars(outcome.summary),
            **self._calibration.columns(),
            inputs=self._inputs.record(),
            started_at=self._started_at,
            wall_seconds=time.monotonic() - self._started,
            # Seconds from two models of processor are comparable with those of neither.
            device=" + ".join(self._devices),
            threads=runtime.threads,
            gpu_share=runtime.gpus,
        )
        self._checkpoint.remove()
        return outcome.summary.status
