"""A fixed piece of work that stands for the speed of a machine."""

from pathlib import Path

import torch

from benchmarks.runtime import Runtime

_CALIBRATION_SHARE, _LONGEST_CALIBRATION = 0.02, 0.05
_SCHEDULER = Path("/proc/thread-self/schedstat")


def uncontended_now(runtime: Runtime) -> float:
    """Like `runtime.now()`, on a clock that stands still while this thread waits for a core.

    Other work on the machine then costs nothing, while sleep and input still count, as they
    would not in CPU time. A GPU works on while the thread waits, so there it is the plain clock.
    """
    if runtime.gpus or not _SCHEDULER.exists():
        return runtime.now()
    while True:
        queued, now = _queued_seconds(), runtime.now()
        if queued == _queued_seconds():  # Else the thread lost its core between the readings.
            return now - queued


def _queued_seconds() -> float:
    return int(_SCHEDULER.read_bytes().split()[1]) / 1e9


class Calibration:
    """A fixed loop of small products, to tell a slow machine from a slow mode.

    It is sampled in step with training, since a few readings would add more noise than they remove.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._now = runtime.now
        self._matrix = torch.full((128, 128), 1 / 128, device=runtime.device)
        self._spent, self._loops = 0.0, 0

    @property
    def seconds(self) -> float:
        """For one loop, on average."""
        return self._spent / self._loops

    def sample(self, after_seconds: float) -> None:
        """Run the loop at least once, for a small share of the time just spent on training."""
        began = self._now()
        deadline = began + min(after_seconds * _CALIBRATION_SHARE, _LONGEST_CALIBRATION)
        while True:
            for _ in range(4):
                (self._matrix @ self._matrix).relu_()
            self._loops += 1
            if (ended := self._now()) >= deadline:
                break
        self._spent += ended - began
