"""Trials one after another on this machine, for a debugger or a machine without Ray."""

import contextlib
import functools
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import torch

from benchmarks.runtime import Precision, Runtime
from benchmarks.suite import Resources
from ray_jobs.job import Executor, Job, Listener, Then, nothing_more
from ray_jobs.study.lease import Lease
from ray_jobs.worker import hardware
from ray_jobs.worker.processes import Died
from ray_jobs.worker.rows import store_failure
from ray_jobs.worker.supervisor import Crash, Order, Worker


class InProcess:
    """This process is the one worker, and trials train in its forks."""

    def __init__(self, resources: Resources) -> None:
        self._resources, self._worker = resources, Worker()

    def warm_up(self) -> None:
        self._worker.warm_up()

    def fastest_precision(self) -> Precision:
        return self._hardware.fastest_precision

    def for_one_trial(self) -> Executor:
        return self

    def check(self, lease: Lease) -> None:
        """This process wrote the lease, so it sees the store."""
        _ = self._hardware

    def run(self, jobs: Iterable[Job], listener: Listener, then: Then = nothing_more) -> None:
        queue = deque(jobs)
        while queue:
            job = queue.popleft()
            order = Order.of(job, self._hardware.runtime)
            with contextlib.closing(self._worker.train(order)) as news:
                for one in news:
                    listener(store_failure(job, one) if isinstance(one, Crash) else one)
            queue.extend(then(job))

    def close(self) -> None:
        self._worker.close()

    @functools.cached_property
    def _hardware(self) -> hardware.Hardware:
        runtime = self._resources.runtime(has_gpus=torch.cuda.is_available())
        whole = replace(runtime, gpus=1 if runtime.gpus else 0)
        return hardware.usable(self._resources, whole, self._inspected)

    def _inspected(self, runtime: Runtime) -> hardware.Hardware | str:
        """Not in this process, whose CUDA context would take memory from the trials."""
        if not runtime.gpus:
            return hardware.inspect(runtime)
        try:
            return self._worker.ask_the_gpu(f"{hardware.__name__}:inspect", runtime)
        except Died:
            return "a process that tried it died"
