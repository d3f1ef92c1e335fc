"""One Tune trial for each job, in reused workers."""

import contextlib
import logging
import os
import re
import tempfile
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from analysis.errors import StudyError
from benchmarks.runtime import Runtime
from ray_jobs.executors.tune.trainable import TrialWorker
from ray_jobs.job import Job, Listener
from ray_jobs.worker.execution import store_failure

_RESTARTS = 3
"""How often a trial may lose its worker or its node."""
_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Otherwise fit() returns from Ctrl-C as if all were done.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The store holds the study's state, and Tune's snapshots grow with the number of trials.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
}


def run_on_tune(jobs: list[Job], runtime: Runtime, cpus: float, listener: Listener) -> None:
    os.environ.update(_SWITCHES)
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    worker = tune.with_parameters(TrialWorker, jobs=jobs, runtime=runtime)
    relay = _Relay(jobs, listener)
    with tempfile.TemporaryDirectory(prefix="roulette-tune-") as scratch:
        tuner = tune.Tuner(
            tune.with_resources(worker, {"cpu": cpus, "gpu": runtime.gpus}),
            param_space={"job": tune.grid_search(list(range(len(jobs))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[relay],
                stop=relay.stopper,
                failure_config=tune.FailureConfig(max_failures=_RESTARTS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):  # noqa: PTH123
            tuner.fit()
    if relay.stopper.reason:
        raise StudyError(relay.stopper.reason)


class _StopOnStoreError(tune.Stopper):
    reason = ""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return bool(self.reason)


class _Relay(tune.Callback):
    """Passes progress on, and stores the failure of a trial whose workers kept dying."""

    def __init__(self, jobs: list[Job], listener: Listener) -> None:
        self._jobs, self._listener = jobs, listener
        self.stopper = _StopOnStoreError()

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for a restore that is never used here."""
        return {}

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if "store_error" in result:
            self.stopper.reason = self.stopper.reason or result["store_error"]
        else:
            self._listener(result["update"])

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        error = trial.get_pickled_error() or trial.get_error() or "the worker died"
        uncoloured = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        try:
            self._listener(store_failure(self._jobs[trial.config["job"]], uncoloured))
        except StudyError as fault:
            self.stopper.reason = str(fault)
