"""Loss scaling for fp16."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from benchmarks.runtime import Runtime


class LossScaling(nn.Module):
    """A GradScaler. Between intervals its state lies in a buffer, so that going back to earlier
    weights also undoes what a diverging scout did to the scale."""

    state: torch.Tensor

    def __init__(self, runtime: Runtime, *, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled
        self._scaler = torch.amp.GradScaler(runtime.device.type, enabled=enabled)
        self._stepped: Any = None
        self.register_buffer("state", torch.tensor([self._scaler.get_scale(), 0]).double())

    @contextmanager
    def interval(self, optimizer: Optimizer, weights: Sequence[nn.Parameter]) -> Iterator[None]:
        if not self.enabled:
            yield
            return
        held = {weight for group in optimizer.param_groups for weight in group["params"]}
        self._stepped = optimizer if held.issuperset(weights) else _OverAll(optimizer, weights)
        scale, steps = self.state.tolist()
        own = {"scale": scale, "_growth_tracker": int(steps)}
        self._scaler.load_state_dict(self._scaler.state_dict() | own)
        yield
        saved, self._stepped = self._scaler.state_dict(), None
        self.state.copy_(torch.tensor([saved[key] for key in own], dtype=torch.float64))

    def scale(self, loss: torch.Tensor) -> torch.Tensor:
        return self._scaler.scale(loss) if self.enabled else loss

    def unscale(self) -> None:
        if self.enabled:
            self._scaler.unscale_(self._stepped)

    def step(self, optimizer: Optimizer) -> None:
        """Skips the step if a gradient has overflowed."""
        if self.enabled:
            self._scaler.step(self._stepped)
            self._scaler.update()
        else:
            optimizer.step()


class _OverAll:
    """An optimizer as if it held every weight. A GradScaler unscales only what an optimizer holds,
    and the others' gradients count in the norm that is clipped."""

    def __init__(self, optimizer: Optimizer, weights: Sequence[nn.Parameter]) -> None:
        self.step, self.param_groups = optimizer.step, [{"params": weights}]
