"""A job as a Tune trial."""

import os
from typing import Any

import ray
from ray import tune

from analysis.errors import ClusterError, StudyError
from ray_jobs.executors.tune.private import USER_HOME, WARM_PROCESS
from ray_jobs.worker.supervisor import Worker


class TrialWorker(tune.Trainable):
    """Each Tune step waits for news of the trial. Its rows go straight to the store."""

    def setup(self, config: dict[str, Any]) -> None:
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        self._worker = Worker(os.environ.get(WARM_PROCESS))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._news = self._worker.train(ray.get(new_config["order"]))
        return True

    def step(self) -> dict[str, Any]:
        try:
            return {"news": next(self._news)}
        except (StudyError, ClusterError) as fault:
            # No retry mends a full disk, so the driver ends the run.
            return {"news": fault}

    def cleanup(self) -> None:
        self._news.close()
        self._worker.close()
