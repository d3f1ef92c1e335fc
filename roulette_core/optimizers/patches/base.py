"""What all patched optimizers share."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim import Optimizer

Group = dict[str, Any]


def evaluate(closure: Callable[[], Any] | None) -> Any:
    """The loss of a step's closure, if it has one."""
    with torch.enable_grad():
        return None if closure is None else closure()


def unhooked(step: Any) -> Callable[[Optimizer], Any]:
    """A library's `step` without torch's hooks, which have already run around the patched one."""
    return step.__wrapped__ if getattr(step, "hooked", False) else step


class Copyable(Optimizer):
    """Keeps its attributes through deepcopy and pickle, where torch keeps only three."""

    def __getstate__(self) -> dict[str, Any]:
        # Hooks and a scheduler's wrapper of `step` belong to the original.
        return {
            name: value
            for name, value in vars(self).items()
            if name != "step" and not name.startswith("_optimizer_")
        }


class Patched(Copyable):
    """Goes before a library's class, and hands it one group at a time through `_update`."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = evaluate(closure)
        with torch.no_grad():
            for group in self.param_groups:
                self._update(group)
        return loss

    def _update(self, group: Group) -> None:
        self._library_step(group)

    def _library_step(self, group: Group, **overrides: Any) -> None:
        step = unhooked(super().step.__func__)  # type: ignore[attr-defined]
        groups, self.param_groups = self.param_groups, [group | overrides]
        try:
            step(self)
        finally:
            self.param_groups = groups

    def _unseen(self, group: Group) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """The parameters that are about to take their first step, with their gradients."""
        for param in group["params"]:
            if param.grad is not None and not self.state.get(param):
                yield param, param.grad


def count_step(group: Group) -> int:
    """The number of the step that `group` is about to take, kept where a checkpoint finds it."""
    group["steps"] = group.get("steps", 0) + 1
    return group["steps"]
