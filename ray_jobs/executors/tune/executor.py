"""Starting or joining a cluster when it is first needed, and checking it before any training."""

import contextlib
import functools
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterable

import psutil
import torch

from analysis.errors import ClusterError
from benchmarks.errors import InputError
from benchmarks.runtime import Precision, Runtime
from benchmarks.suite import Resources
from ray_jobs.executors.in_process import InProcess
from ray_jobs.executors.tune.private import WARM_PROCESS, is_private, private_cluster
from ray_jobs.job import Executor, Job, Listener, Then, nothing_more
from ray_jobs.study.lease import Lease
from ray_jobs.worker.hardware import Hardware, inspect, usable
from ray_jobs.worker.supervisor import end_idle_warm_processes, shared_warm_process, warm_up_ahead


class OnRay:
    """Ray is imported late: a private cluster must set its switches first."""

    def __init__(self, resources: Resources, say: Callable[[str], None]) -> None:
        self._resources, self._say = resources, say
        self._is_private = is_private()
        self._is_on_this_cpu = self._is_private and not torch.cuda.is_available()
        self._stack = contextlib.ExitStack()

    def warm_up(self) -> None:
        """Not Ray, which a study with no trial to train never needs."""
        # On a GPU, Ray gives each worker its own device, so they share no warm process.
        (warm_up_ahead if self._is_on_this_cpu else end_idle_warm_processes)()

    def fastest_precision(self) -> Precision:
        if self._is_on_this_cpu:
            return Runtime().fastest_precision()
        return self._hardware.fastest_precision

    def for_one_trial(self) -> Executor:
        """Ray takes seconds to start, and a lone trial has no other to run beside."""
        resources = self._resources
        if self._is_on_this_cpu and not resources.gpus and resources.cpus <= psutil.cpu_count():
            return self._stack.enter_context(contextlib.closing(InProcess(resources)))
        return self

    def check(self, lease: Lease) -> None:
        runtime = self._hardware.runtime
        if not self._is_private and not self._on_a_worker(runtime, lease.stands):
            raise InputError(
                f"workers cannot see {lease.files.location.rpartition('/')[0]}. "
                "Give --store a URI such as s3://bucket/results, or a folder that all nodes share."
            )

    def run(self, jobs: Iterable[Job], listener: Listener, then: Then = nothing_more) -> None:
        runtime, cpus = self._hardware.runtime, self._resources.cpus
        from ray_jobs.executors.tune.capacity import Wait
        from ray_jobs.executors.tune.tuner import run_on_tune

        run_on_tune(jobs, runtime, cpus, listener, then, Wait(cpus, runtime.gpus, self._say).look)

    def close(self) -> None:
        self._stack.close()

    @functools.cached_property
    def _hardware(self) -> Hardware:
        """A GPU if the cluster has one or starts one, unless the suite says otherwise."""
        self._connect()
        from ray_jobs.executors.tune.capacity import NoSuchNode, offers

        resources = self._resources
        may_have_gpus = not self._is_private or any(gpus for _, gpus in offers())
        if resources.gpus is None and may_have_gpus:
            try:
                return usable(resources, resources.runtime(has_gpus=True), self._inspected)
            except NoSuchNode:
                # GPUs beside too few CPUs are a mistake in the suite, and no reason to idle them.
                if any(gpus for _, gpus in offers()):
                    raise
        return usable(resources, resources.runtime(has_gpus=False), self._inspected)

    def _connect(self) -> None:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if self._is_on_this_cpu:
            os.environ[WARM_PROCESS] = self._stack.enter_context(shared_warm_process())
            self._stack.callback(os.environ.pop, WARM_PROCESS, None)
        if self._is_private:
            # Tune's actors cannot use the workers that Ray would start ahead and wait for.
            self._stack.enter_context(
                private_cluster(enable_worker_prestart=False, prestart_worker_first_driver=False)
            )
        else:
            self._join()
        # Ray's native code has taken the signal over, and would abort with a stack dump.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)

    def _join(self) -> None:
        import ray

        try:
            ray.init(log_to_driver=False, logging_level=logging.CRITICAL)
        except ray.exceptions.AuthenticationError as error:
            raise InputError(f"cannot join the cluster that RAY_ADDRESS names: {error}") from None
        except ConnectionError as error:
            raise ClusterError(f"cannot join the cluster that RAY_ADDRESS names: {error}") from None
        self._stack.callback(ray.shutdown)

    def _inspected(self, runtime: Runtime) -> Hardware | str:
        from ray_jobs.executors.tune.capacity import offers

        is_here = self._is_private and any(cpus >= self._resources.cpus for cpus, _ in offers())
        if is_here and not runtime.gpus:
            return inspect(runtime)
        return self._on_a_worker(runtime, functools.partial(inspect, runtime))

    def _on_a_worker[T](self, runtime: Runtime, question: Callable[[], T]) -> T:
        """Ask a worker with a trial's resources, which an autoscaler may first have to start."""
        import ray

        from ray_jobs.executors.tune.capacity import NoSuchNode, Wait
        from ray_jobs.executors.tune.tuner import silenced

        cpus = self._resources.cpus
        wait = Wait(cpus, runtime.gpus, self._say)
        ask = ray.remote(num_cpus=cpus, num_gpus=runtime.gpus, max_calls=1)
        answer = ask(lambda: question()).remote()
        try:
            with silenced():
                while not ray.wait([answer], timeout=0.25)[0]:
                    wait.look(is_first=True)
            return ray.get(answer)
        except NoSuchNode:
            # Only now: Ray aborts the driver if a task is cancelled just as it ends.
            ray.cancel(answer)
            raise
        except ray.exceptions.RayTaskError as error:
            raise InputError(f"a worker cannot run this study: {error.cause}") from None
        except ray.exceptions.RayError as error:
            raise ClusterError(f"a worker was lost before any training: {error}") from None
