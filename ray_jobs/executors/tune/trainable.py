"""A job as a Tune trial."""

import os
from dataclasses import replace
from typing import Any

from ray import tune

from analysis.errors import StudyError
from benchmarks.runtime import Runtime
from ray_jobs.executors.tune.private import USER_HOME
from ray_jobs.job import Job
from ray_jobs.locations import on_this_node
from ray_jobs.worker.execution import Execution


class TrialWorker(tune.Trainable):
    """Each Tune step is a slice of training. Rows go straight to the store; Tune sees progress."""

    def setup(self, config: dict[str, Any], jobs: list[Job], runtime: Runtime) -> None:  # type: ignore[override]
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        self._jobs, self._runtime = jobs, runtime
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        job = self._jobs[new_config["job"]]
        job = replace(job, paths=on_this_node(job.paths))
        self._execution = Execution(job, self._runtime, can_restart=True)
        return True

    def step(self) -> dict[str, Any]:
        try:
            update = self._execution.advance()
        except StudyError as error:
            # No retry mends a full disk, so the driver ends the run.
            return {"store_error": str(error), "done": True}
        return {"update": update, "done": update.status != "running"}
