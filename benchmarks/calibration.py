"""How fast the machine is just now, so that the gate can tell it from how fast a mode is."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.runtime import Runtime

_CALIBRATION_SHARE, _LONGEST_CALIBRATION = 0.02, 0.05
_SAMPLES_PER_DOUBLING, _LONGEST_GAP = 6, 0.1
_TINY_STEPS = 4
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
    """Two fixed loops, sampled in step with training, on the clock of `uncontended_now`.

    Matrix products stand for a large model's step, and a tiny training step for a small one's.
    Work on a neighbouring core was seen to slow the first by 1.3 times and the second by 2.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._trained = self._unsampled = 0.0
        self._products: list[float] = []
        self._steps: list[float] = []

    @property
    def seconds(self) -> float:
        """For one loop of products, on average."""
        return fmean(self._products)

    def columns(self) -> dict[str, float]:
        """For the trial's row."""
        return {"calibration_seconds": self.seconds, "calibration_step_seconds": fmean(self._steps)}

    def sample(self, after_seconds: float) -> None:
        """Call after each stretch of training. Very short stretches share a sample."""
        if not self._steps:  # The first call of a kernel loads it, which takes many loops' time.
            self._time_steps()
            self._time_products(0)
        self._trained += after_seconds
        self._unsampled += after_seconds
        if self._unsampled >= min(self._trained / _SAMPLES_PER_DOUBLING, _LONGEST_GAP):
            allowed = min(self._unsampled * _CALIBRATION_SHARE, _LONGEST_CALIBRATION)
            self._steps.append(self._time_steps())
            self._products.append(self._time_products(allowed))
            self._unsampled = 0

    def _time_products(self, seconds: float) -> float:
        loop, loops = self._gpu_loop() if self._runtime.gpus else self._cpu_loop(), 0
        began, deadline = uncontended_now(self._runtime), self._runtime.now() + seconds
        while not loops or self._runtime.now() < deadline:
            loop()
            loops += 1
        return (uncontended_now(self._runtime) - began) / loops

    def _cpu_loop(self) -> Callable[[], None]:
        matrix = self._matrix(128)

        def loop() -> None:
            for _ in range(4):
                (matrix @ matrix).relu_()

        return loop

    def _gpu_loop(self) -> Callable[[], None]:
        """Each launch is 34 GFLOP, so the GPU is still busy when the host sends the next.

        One matrix stands for the whole batch, so the loop needs 6 MB. It is in fp16, since a
        plug-in can switch fp32 products to TF32.
        """
        matrix = torch.full((128, 8192), 1 / 128, dtype=torch.float16, device=self._runtime.device)
        batch = matrix.expand(128, -1, -1)

        def loop() -> None:
            for _ in range(8):
                torch.bmm(batch, batch.mT)

        return loop

    def _time_steps(self) -> float:
        """Always as many, since the first finds the caches cold, as a training step does."""
        inputs, weights = self._matrix(16), [self._matrix(16).requires_grad_() for _ in range(3)]
        # A plug-in that left anomaly detection on must not slow its own yardstick.
        with torch.enable_grad(), torch.autograd.set_detect_anomaly(False):
            began = uncontended_now(self._runtime)
            for _ in range(_TINY_STEPS):
                hidden = inputs
                for weight in weights:
                    hidden = torch.nn.functional.linear(hidden, weight).relu()
                for gradient in torch.autograd.grad(hidden.square().mean(), weights):
                    gradient.mul(2).sqrt().add_(gradient)
            return (uncontended_now(self._runtime) - began) / _TINY_STEPS

    def _matrix(self, side: int) -> torch.Tensor:
        return torch.full((side, side), 1 / side, dtype=torch.float32, device=self._runtime.device)
