"""Trials one after another in this process, for a debugger or a machine without Ray."""

import torch

from benchmarks.errors import InputError
from benchmarks.runtime import Precision, Runtime
from benchmarks.suite import Resources
from ray_jobs.job import Job, Listener
from ray_jobs.study.lease import Lease
from ray_jobs.worker.execution import Execution


def local_runtime(resources: Resources) -> Runtime:
    if resources.gpus and not torch.cuda.is_available():
        raise InputError("resources.gpus asks for a GPU, and torch sees none on this machine")
    return resources.runtime(has_gpus=torch.cuda.is_available())


class InProcess:
    def __init__(self, resources: Resources) -> None:
        runtime = local_runtime(resources)
        self._runtime = Runtime(runtime.threads, gpus=1 if runtime.gpus else 0)

    def fastest_precision(self) -> Precision:
        return self._runtime.fastest_precision()

    def check(self, lease: Lease) -> None:
        """This process wrote the lease, so it sees the store."""

    def run(self, jobs: list[Job], listener: Listener) -> None:
        for job in jobs:
            execution = Execution(job, self._runtime)
            while (update := execution.advance()).status == "running":
                listener(update)
            listener(update)

    def close(self) -> None:
        """Nothing was started."""
