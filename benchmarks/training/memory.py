"""The memory that a trial takes."""

from torch import nn
from torch.optim import Optimizer

from benchmarks.runtime import Runtime
from roulette_core import optimizer_state_bytes


class MemoryMeter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._before = runtime, runtime.reset_peak_memory()
        self.peak_bytes = 0
        """What the trial added at its peak: the model, gradients, activations and state."""
        self.optimizer_bytes = 0

    def sample(self, model: nn.Module, optimizer: Optimizer) -> None:
        self.optimizer_bytes = max(self.optimizer_bytes, optimizer_state_bytes(optimizer))
        # A small model can fit in pages that the process already had.
        held = sum(weight.nbytes * (1 + weight.requires_grad) for weight in model.parameters())
        added = self._runtime.peak_memory() - self._before
        self.peak_bytes = max(self.peak_bytes, added, held + self.optimizer_bytes)
