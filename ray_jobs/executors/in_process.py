"""Trials one after another in this process, for a debugger or a machine without Ray."""

from collections import deque
from collections.abc import Iterable

import torch

from benchmarks.errors import InputError
from benchmarks.runtime import Precision, Runtime
from benchmarks.suite import Resources
from ray_jobs.job import Job, Listener, Then, nothing_more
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

    def warm_up(self) -> None:
        """This process is warm."""

    def fastest_precision(self) -> Precision:
        return self._runtime.fastest_precision()

    def check(self, lease: Lease) -> None:
        """This process wrote the lease, so it sees the store."""

    def run(self, jobs: Iterable[Job], listener: Listener, then: Then = nothing_more) -> None:
        queue = deque(jobs)
        while queue:
            job = queue.popleft()
            execution = Execution(job, self._runtime)
            while (update := execution.advance()).status == "running":
                listener(update)
            listener(update)
            queue.extend(then(job))

    def close(self) -> None:
        """Nothing was started."""
