"""A job as a Tune trial."""

import os
from dataclasses import replace
from typing import Any

import ray
from ray import tune

from analysis.errors import StudyError
from ray_jobs.executors.tune.private import USER_HOME
from ray_jobs.locations import on_this_node
from ray_jobs.worker.execution import Execution


class TrialWorker(tune.Trainable):
    """Each Tune step is a slice of training. Rows go straight to the store; Tune sees progress."""

    def setup(self, config: dict[str, Any]) -> None:
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        job, runtime = ray.get(new_config["job"])
        job = replace(job, paths=on_this_node(job.paths))
        self._execution = Execution(job, runtime, can_restart=True)
        return True

    def step(self) -> dict[str, Any]:
        try:
            update = self._execution.advance()
        except StudyError as error:
            # No retry mends a full disk, so the driver ends the run.
            return {"store_error": str(error)}
        return {"update": update}
