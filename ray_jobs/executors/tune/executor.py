"""Starting or joining a cluster when it is first needed, and checking it before any training."""

import contextlib
import functools
import logging
import os
import signal
from collections.abc import Callable, Iterable
from typing import TypeVar

import torch

from benchmarks.errors import InputError
from benchmarks.runtime import Precision, Runtime
from benchmarks.suite import Resources
from ray_jobs.executors.tune.private import private_cluster
from ray_jobs.job import Job, Listener, Then, nothing_more
from ray_jobs.study.lease import Lease

T = TypeVar("T")


class OnRay:
    """Ray is imported late: a private cluster must set its switches first."""

    def __init__(self, resources: Resources, say: Callable[[str], None]) -> None:
        self._resources, self._say = resources, say
        self._is_private = os.environ.get("RAY_ADDRESS", "local") in ("", "local")
        self._stack = contextlib.ExitStack()

    def warm_up(self) -> None:
        """Nothing: a study with no trial to train needs no cluster."""

    def fastest_precision(self) -> Precision:
        if self._is_private and not torch.cuda.is_available():
            return Runtime().fastest_precision()
        return self._on_a_worker(self._runtime.fastest_precision)

    def check(self, lease: Lease) -> None:
        _ = self._runtime
        if not self._is_private and not self._on_a_worker(lease.stands):
            raise InputError(
                f"workers cannot see {lease.files.location.rpartition('/')[0]}. "
                "Give --store a URI such as s3://bucket/results, or a folder that all nodes share."
            )

    def run(self, jobs: Iterable[Job], listener: Listener, then: Then = nothing_more) -> None:
        runtime = self._runtime
        from ray_jobs.executors.tune.tuner import run_on_tune

        run_on_tune(jobs, runtime, self._resources.cpus, listener, then, lambda: None)

    def close(self) -> None:
        self._stack.close()

    @functools.cached_property
    def _runtime(self) -> Runtime:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if self._is_private:
            self._stack.enter_context(private_cluster())
        else:
            self._join()
        # Ray's native code has taken the signal over, and would abort with a stack dump.
        signal.signal(signal.SIGTERM, on_sigterm)
        from ray_jobs.executors.tune.capacity import fit, node_shapes

        return fit(self._resources, node_shapes())

    def _join(self) -> None:
        import ray

        try:
            ray.init(log_to_driver=False, logging_level=logging.CRITICAL)
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"cannot join the cluster that RAY_ADDRESS names: {error}") from None
        self._stack.callback(ray.shutdown)

    def _on_a_worker(self, question: Callable[[], T]) -> T:
        """Ask a worker with a trial's resources, which an autoscaler may first have to start."""
        import ray

        ask = ray.remote(num_cpus=self._resources.cpus, num_gpus=self._runtime.gpus, max_calls=1)
        answer = ask(lambda: question()).remote()
        while not ray.wait([answer], timeout=60)[0]:
            self._say("Waiting for the cluster to provide a worker.")
        try:
            return ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            raise InputError(f"a worker cannot run this study: {error.cause}") from None
