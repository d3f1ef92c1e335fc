"""One Tune trial for each job, in one Tuner whose workers stay warm while jobs are added."""

import contextlib
import logging
import os
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from analysis.errors import ClusterError
from benchmarks.runtime import Runtime
from ray_jobs.executors.tune.trainable import TrialWorker
from ray_jobs.job import Job, Listener, Then, Update
from ray_jobs.terminal import label
from ray_jobs.worker.rows import store_failure
from ray_jobs.worker.supervisor import RESTARTS, Crash, Order, Restarts

_IDLE_SECONDS = 60
"""A worker waits this long for a further job. Then an autoscaler may have its node back."""
_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Otherwise fit() returns from Ctrl-C as if all were done.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The store holds the study's state, and Tune's snapshots grow with the number of trials.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    # With a searcher the default is 1, and an autoscaler would add one node at a time.
    "TUNE_MAX_PENDING_TRIALS_PG": "200",
}


def run_on_tune(
    jobs: Iterable[Job],
    runtime: Runtime,
    cpus: float,
    listener: Listener,
    then: Then,
    while_pending: Callable[[], None],
) -> None:
    """`while_pending` is called often for as long as a trial lacks a worker."""
    queue = _Queue(jobs, runtime)
    scheduler = _Scheduler(queue, listener, then, while_pending)
    if queue.is_empty:
        return
    os.environ.update(_SWITCHES)
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix="roulette-tune-") as scratch:
        tuner = tune.Tuner(
            tune.with_resources(TrialWorker, {"cpu": cpus, "gpu": runtime.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=queue,
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with silenced():
            tuner.fit()
    if lost := scheduler.lost:
        raise ClusterError(
            f"{', '.join(lost[:3])}{' and others' if lost[3:] else ''} lost a worker or its node "
            f"{RESTARTS + 1} times in a row with no new checkpoint. The same command takes the "
            "study up where it is."
        )


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Ray prints to stdout, where our results go: pages of its log for each node that is lost."""
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):  # noqa: PTH123
        yield


class _Unpickled:
    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts for a restore that is never used here."""
        return {}


@dataclass
class _Entry:
    job: Job
    restarts: Restarts = field(default_factory=Restarts)


class _Queue(_Unpickled, Searcher):
    """The jobs that have yet to end, which Tune takes as a search's suggestions."""

    def __init__(self, jobs: Iterable[Job], runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime
        self.waiting = deque(map(_Entry, jobs))
        self.taken: dict[str, _Entry] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.waiting or self.taken)

    def suggest(self, trial_id: str) -> Any:
        if not self.waiting:
            return Searcher.FINISHED if self.is_empty else None
        entry = self.taken[trial_id] = self.waiting.popleft()
        # By reference, since Tune writes a config to disk, and a store's URI may hold a secret.
        return {"order": ray.put(Order.of(entry.job, self._runtime))}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has heard of it first."""


class _Scheduler(_Unpickled, FIFOScheduler):
    """Passes results on, and hands each worker whose trial has ended to the next in line.

    Tune ends a worker at once unless a trial is waiting for it. So an ended trial is left running,
    with nothing to do, until one is.
    """

    def __init__(
        self, queue: _Queue, listener: Listener, then: Then, while_pending: Callable[[], None]
    ) -> None:
        super().__init__()
        self._queue, self._listener, self._then = queue, listener, then
        self._while_pending = while_pending
        self.lost: list[str] = []
        """The trials that the cluster has failed, through no fault of theirs."""
        self._unplaced: deque[Trial] = deque()
        self._idle: deque[tuple[Trial, float]] = deque()
        self._fault: Exception | None = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._unplaced.append(trial)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        try:
            self._pass_on(trial, result["news"])
        except Exception as fault:
            self._fault = self._fault or fault
            return self.NOOP
        if trial.trial_id in self._queue.taken:
            return self.CONTINUE
        self._idle.append((trial, time.monotonic()))
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """Its actor has died. A trial's own crash never takes that along."""
        if not (entry := self._queue.taken.get(trial.trial_id)):
            return
        if entry.restarts.take():
            self._queue.waiting.appendleft(self._queue.taken.pop(trial.trial_id))
            return
        error = re.sub(r"\x1b\[[\d;]*m", "", Path(trial.error_file).read_text())
        try:
            if "OutOfMemoryError" in error:
                self._pass_on(trial, Crash("out of memory: Ray killed its worker", error))
                return
            del self._queue.taken[trial.trial_id]
            # No design may conclude anything from this, so `then` does not hear of it.
            self.lost.append(label(entry.job.key))
            self._listener(store_failure(entry.job, Crash("its worker or node was lost", error)))
        except Exception as fault:
            self._fault = self._fault or fault

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        # Raised anywhere else, Tune would wrap it or count it against a trial.
        if self._fault:
            raise self._fault
        while self._unplaced and self._unplaced[0].status != Trial.PENDING:
            self._unplaced.popleft()
        if self._unplaced:
            self._while_pending()
        if self._unplaced and self._idle:
            tune_controller.stop_trial(self._idle.pop()[0])
            return self._unplaced.popleft()
        oldest = time.monotonic() - (0 if self._queue.is_empty else _IDLE_SECONDS)
        while self._idle and self._idle[0][1] <= oldest:
            tune_controller.stop_trial(self._idle.popleft()[0])
        return None

    def _pass_on(self, trial: Trial, news: Update | Crash | Exception) -> None:
        if isinstance(news, Exception):
            raise news
        entry = self._queue.taken[trial.trial_id]
        update = store_failure(entry.job, news) if isinstance(news, Crash) else news
        entry.restarts.hear(update)
        self._listener(update)
        if update.status != "running":
            del self._queue.taken[trial.trial_id]
            self._queue.waiting.extend(map(_Entry, self._then(entry.job)))
