"""Waiting for a node that can hold a trial. Ray itself would wait for ever, and say nothing."""

import math
import os
import time
from collections.abc import Callable

import ray

from analysis.errors import ClusterError
from benchmarks.errors import InputError
from ray_jobs.executors.tune.autoscaler import Response, response_to

_PATIENCE = "ROULETTE_NODE_WAIT_SECONDS"
_USUAL_SECONDS = 1800
"""A new cloud node takes some ten minutes to boot and install torch."""
_REFUSED_SECONDS = 120
"""Something other than an autoscaler, such as Kubernetes, may bring a lost node back."""
_SILENT_SECONDS = 45
"""After this, a cluster that has workers is taken to run without an autoscaler."""
_LOOK_SECONDS, _REMINDER_SECONDS = 0.5, 60


class NoSuchNode(InputError):
    """No node fits, and none will be started."""


def offers() -> set[tuple[float, float]]:
    """The CPUs and GPUs of each kind of running node."""
    shapes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return {(shape.get("CPU", 0), shape.get("GPU", 0)) for shape in shapes}


class Wait:
    """Call `look` often while a request for a worker is pending."""

    def __init__(self, cpus: float, gpus: float, say: Callable[[str], None]) -> None:
        self._cpus, self._gpus, self._say = cpus, gpus, say
        self._wanted = _described(cpus, gpus)
        self._patience = _patience()
        self._began = time.monotonic()
        self._looked, self._said = -math.inf, ("", self._began)
        self._lacking_since: float | None = None

    def look(self, *, is_first: bool = False) -> None:
        """`is_first` is for the time before the study's first worker.

        Raises:
            NoSuchNode: The first worker can never come.
            ClusterError: No node has come in time.
        """
        now = time.monotonic()
        if now < self._looked + _LOOK_SECONDS:
            return
        self._looked = now
        if not self._is_lacking():
            self._lacking_since = None
            if is_first and now >= self._began + _REMINDER_SECONDS:
                self._tell(f"Waiting for {self._wanted} to become free.")
            return
        request = {name: n for name, n in (("CPU", self._cpus), ("GPU", self._gpus)) if n}
        response = response_to(request)
        self._lacking_since = self._lacking_since or now
        waited = now - self._lacking_since
        is_fixed = response == Response() and waited >= _SILENT_SECONDS and max(offers())[0] > 0
        # A node may have joined since the first look.
        if is_first and (response.is_refusal or is_fixed) and self._is_lacking():
            raise NoSuchNode(self._refusal())
        if waited >= min(self._patience, _REFUSED_SECONDS if response.is_refusal else math.inf):
            raise ClusterError(
                f"no node with {self._wanted} has come in {waited:.0f} s. {_doing(response)} "
                f"The same command takes the study up where it is; {_PATIENCE} sets the wait."
            )
        if response != Response() or waited >= _REMINDER_SECONDS:
            self._tell(f"Waiting for a node with {self._wanted}. {_doing(response)}")

    def _is_lacking(self) -> bool:
        return not any(cpus >= self._cpus and gpus >= self._gpus for cpus, gpus in offers())

    def _refusal(self) -> str:
        running = "; ".join(_described(*offer) for offer in sorted(offers()))
        return (
            f"a trial asks for {self._wanted}, and no node that this cluster has or can start "
            f"offers that (those running have {running}). Change `resources` in the suite."
        )

    def _tell(self, message: str) -> None:
        last, then = self._said
        if message != last or time.monotonic() >= then + _REMINDER_SECONDS:
            self._say(message)
            self._said = message, time.monotonic()


def _described(cpus: float, gpus: float) -> str:
    return f"{cpus:g} CPU{'s' * (cpus != 1)} and {gpus:g} GPU{'s' * (gpus != 1)}"


def _doing(response: Response) -> str:
    if response.failure:
        return (
            f"The autoscaler could not start {response.failure.rstrip('.: \n')}. Its log says more."
        )
    if response.starting:
        return f"The autoscaler is starting {', '.join(sorted(response.starting))}."
    return "None is being started."


def _patience() -> float:
    text = os.environ.get(_PATIENCE) or str(_USUAL_SECONDS)
    if not text.isdecimal():
        raise InputError(f"{_PATIENCE} is {text!r}. Give a whole number of seconds.")
    return float(text)
