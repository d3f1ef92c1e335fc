"""A worker: it has each trial trained in another process, and says why when that one dies.

A trial with plug-ins gets a new fork of a warm process, so nothing that it does reaches the next.
Built-in trials share one fork, which keeps its CUDA context, its data and its compiled code.
This module imports no torch, so a Ray actor stays small and starts the warm process at once.
"""

import atexit
import contextlib
import pickle
import re
import signal
import tempfile
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from analysis.errors import ClusterError, StudyError
from ray_jobs.job import Update
from ray_jobs.worker.processes import Died, Fork, Hung, WarmProcess

if TYPE_CHECKING:
    from benchmarks.runtime import Runtime
    from ray_jobs.job import Job

RESTARTS = 3
"""How often in a row a trial may be killed from outside, or lose its node, with no progress."""
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
_EXECUTE, _PRELOADING = "ray_jobs.worker.execution:execute", "ray_jobs.worker.preloading"


@dataclass(frozen=True)
class Order:
    """A job and its runtime, left pickled on their way to the process that trains."""

    payload: bytes
    has_plugins: bool
    on_gpu: bool
    stall_seconds: float

    @classmethod
    def of(cls, job: Job, runtime: Runtime) -> Order:
        has_plugins = bool(job.trial.plugins())
        return cls(pickle.dumps((job, runtime)), has_plugins, bool(runtime.gpus), job.stall_seconds)


@dataclass(frozen=True)
class Crash:
    cause: str
    """One line."""
    stacks: str = ""
    kind: Literal["own", "killed", "hung"] = "own"
    """A crash of its own is tried once more, a kill from outside RESTARTS times, a hang never."""


@dataclass(frozen=True)
class StartOver:
    """Trying a checkpoint in vain has used the plug-ins, so the trial needs a new process."""


type Message = Update | Crash | StartOver | StudyError
"""From the process that trains."""


@dataclass
class Restarts:
    """Those that a trial has used since its checkpoint last moved on."""

    used: int = 0
    _furthest: int = 0

    def hear(self, update: Update) -> None:
        if update.saved > self._furthest:
            self.used, self._furthest = 0, update.saved

    def take(self) -> bool:
        self.used += 1
        return self.used <= RESTARTS


class _Warm(WarmProcess):
    has_preloaded = False

    def __init__(self, shared_at: str | None = None) -> None:
        super().__init__(shared_at)
        # Else it would hold this process's stderr open until it had imported torch.
        atexit.register(self.end)
        self.tell(f"{_PRELOADING}:warm_up")

    def preload(self, modules: list[str]) -> None:
        if modules:
            self.has_preloaded = True
            self.tell(f"{_PRELOADING}:preload", modules)


_idle: list[_Warm] = []
"""Kept for this process's next run, as in a notebook."""


def warm_up_ahead() -> None:
    """Let the next worker's warm process import torch while this process does."""
    if not (_idle and _idle[-1].is_usable):
        _idle.append(_Warm())


def end_idle_warm_processes() -> None:
    while _idle:
        _idle.pop().end()


@contextlib.contextmanager
def shared_warm_process() -> Generator[str]:
    """One import of torch for all of this machine's workers. Gives the address that they take."""
    # A socket's path must fit 107 bytes, which a long TMPDIR would break.
    with tempfile.TemporaryDirectory(prefix="roulette-", dir="/tmp") as folder:
        warm_up_ahead()
        warm = _idle.pop()
        try:
            warm.share(address := f"{folder}/warm")
            yield address
        finally:
            warm.end()


class Worker:
    def __init__(self, shared_at: str | None = None) -> None:
        self._shared_at = shared_at
        self._warm: _Warm | None = None
        self._resident: Fork | None = None

    def warm_up(self, *, for_gpu: bool = False) -> _Warm:
        """Start the warm process if there is none. Does not wait for it."""
        warm = self._warm or (_idle.pop() if _idle else _Warm(self._shared_at))
        # Importing a library can initialise CUDA, which no fork could then use.
        if not warm.is_usable or (for_gpu and warm.has_preloaded):
            self._end_resident()
            warm.end()
            warm = _Warm(self._shared_at)
        self._warm = warm
        return warm

    def ask_the_gpu(self, function: str, *arguments: Any) -> Any:
        """Call `module:name` where built-in trials train. Raises Died."""
        try:
            return self._resident_fork(on_gpu=True).call(function, *arguments)
        except Died:
            self._end_resident()
            raise

    def train(self, order: Order) -> Generator[Update | Crash]:
        """The last item is the trial's end: a stored result, or the crash that makes it fail.

        Raises:
            StudyError: The store is at fault, which no retry mends.
            ClusterError: No process can be started.
        """
        crashes, restarts, resume = 0, Restarts(), True
        while True:
            end = yield from self._watched_attempt(order, resume, restarts)
            resume = not isinstance(end, StartOver)
            if isinstance(end, StartOver):
                continue
            if isinstance(end, Crash):
                # A CUDA error is for good, and the memory that it holds may be what was lacking.
                self._end_resident()
                crashes += end.kind == "own"
                if restarts.take() if end.kind == "killed" else end.kind == "own" and crashes == 1:
                    continue
            yield end
            return

    def close(self) -> None:
        self._end_resident()
        if self._warm:
            _idle.append(self._warm)
            self._warm = None

    def _watched_attempt(
        self, order: Order, resume: bool, restarts: Restarts
    ) -> Generator[Update, None, Update | Crash | StartOver]:
        """Yields the progress, and returns how it ended."""
        end, kills = None, _oom_kills()
        try:
            with contextlib.closing(self._attempt(order, resume)) as messages:
                for message in messages:
                    if isinstance(message, Update) and message.status == "running":
                        restarts.hear(message)
                        yield message
                    else:
                        end = message
        except Hung as hung:
            cause = f"hung: it made no progress for {order.stall_seconds:g} s (`stall_seconds`)"
            end = Crash(cause, hung.stacks, "hung")
        except Died as death:
            end = end or _crash(death, is_short_of_memory=_oom_kills() > kills)
        if isinstance(end, StudyError):
            raise end
        assert end is not None
        return end

    def _attempt(self, order: Order, resume: bool) -> Generator[Message]:
        if order.has_plugins and order.on_gpu and self._resident:
            with contextlib.suppress(Died):
                self.ask_the_gpu("torch.cuda:empty_cache")
        fork = (self._fork if order.has_plugins else self._resident_fork)(on_gpu=order.on_gpu)
        try:
            yield from fork.stream(_EXECUTE, order, resume, stall_seconds=order.stall_seconds)
            if order.has_plugins and not order.on_gpu:
                self.warm_up().preload(fork.call(f"{_PRELOADING}:new_imports"))
        finally:
            if order.has_plugins:
                fork.end()
            elif not fork.is_idle:
                self._end_resident()

    def _resident_fork(self, *, on_gpu: bool) -> Fork:
        self.warm_up(for_gpu=on_gpu)
        self._resident = self._resident or self._fork(on_gpu=on_gpu)
        return self._resident

    def _fork(self, *, on_gpu: bool) -> Fork:
        try:
            fork = Fork(self.warm_up(for_gpu=on_gpu))
        except Died as death:
            raise ClusterError(f"a worker could not start: {_crash(death).cause}") from None
        fork.tell(f"{_PRELOADING}:after_fork")
        return fork

    def _end_resident(self) -> None:
        resident, self._resident = self._resident, None
        if resident:
            resident.end()


def _crash(death: Died, *, is_short_of_memory: bool = False) -> Crash:
    code = death.code
    if code == -signal.SIGKILL and is_short_of_memory:
        return Crash("out of memory: the system killed its process")
    if code is None:
        return Crash("its process died with the one that it was forked from", kind="killed")
    if code >= 0:
        return Crash(f"its process exited with code {code}", death.stacks)
    name = {one.value: one.name for one in signal.Signals}.get(-code, f"signal {-code}")
    cause = f"its process died of {name} ({signal.strsignal(-code)})"
    return Crash(cause, death.stacks, "killed" if -code in _FROM_OUTSIDE else "own")


def _oom_kills() -> int:
    """How many processes Linux has killed for memory, at a container's limit too."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.M):
            return int(found[1])
    return 0
