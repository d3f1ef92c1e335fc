"""Stepping many small tensors as one, for libraries that loop over them in Python."""

from collections import defaultdict
from typing import Any

import torch
from torch._utils import _flatten_dense_tensors as flatten
from torch._utils import _unflatten_dense_tensors as unflatten

from roulette_core.optimizers.patches.base import Group, Patched

# Above these sizes, copying a tensor in and out costs more than the calls that it saves.
_LARGEST_ON_CPU, _LARGEST_ON_ACCELERATOR = 1 << 14, 1 << 20


class FlatStep(Patched):
    """For an element-wise rule whose state is tensors like the parameter, and perhaps `step`.

    Each parameter keeps its own entry in `state`, with views of the flat tensors.
    """

    def _library_step(self, group: Group, **overrides: Any) -> None:
        alone, buckets = [], defaultdict(list)
        for param in group["params"]:
            if self._fits(param, group):
                buckets[param.device, self.state[param].get("step")].append(param)
            else:
                alone.append(param)
        for params in buckets.values():
            if len(params) > 1:
                self._step_as_one(params, group | overrides)
            else:
                alone += params
        if any(param.grad is not None for param in alone):
            super()._library_step(group, **overrides, params=alone)

    def _fits(self, param: torch.Tensor, group: Group) -> bool:
        return (
            param.grad is not None
            and param.numel() <= (_LARGEST_ON_CPU if param.is_cpu else _LARGEST_ON_ACCELERATOR)
            and param.dtype == torch.float32
            and type(param.data) is torch.Tensor  # a shard of a distributed tensor is not
            and not param.grad.is_sparse
            and bool(self.state.get(param))
        )

    def _step_as_one(self, params: list[torch.Tensor], group: Group) -> None:
        states = [self.state[param] for param in params]
        # In any other order, each channels-last kernel would take three launches of its own.
        turned = [not param.is_contiguous() and param.ndim == 4 for param in params]
        weights = _in_memory_order(params, turned)
        flat = flatten(weights)
        flat.grad = flatten(_in_memory_order([param.grad for param in params], turned))
        self.state[flat] = {
            key: _joined(states, key, len(flat), turned) if torch.is_tensor(value) else value
            for key, value in states[0].items()
        }
        try:
            super()._library_step(group, params=[flat])
        finally:
            steps = self.state.pop(flat).get("step")
        torch._foreach_copy_(weights, unflatten(flat, weights))
        for state in states if steps else ():
            state["step"] = steps


def _in_memory_order(tensors: list[Any], turned: list[bool]) -> list[torch.Tensor]:
    return [t.permute(0, 2, 3, 1) if turn else t for t, turn in zip(tensors, turned, strict=True)]


def _joined(states: list[dict[str, Any]], key: str, size: int, turned: list[bool]) -> torch.Tensor:
    """The tensor that these entries are views of. Loading or moving them undoes that."""
    parts = [state[key] for state in states]
    flat = parts[0]._base
    if (
        flat is None
        or flat.shape != (size,)
        or any(
            part._base is not flat or part.is_contiguous() == turn
            for part, turn in zip(parts, turned, strict=True)
        )
    ):
        parts = _in_memory_order(parts, turned)
        flat = flatten(parts)
        for state, view, turn in zip(states, unflatten(flat, parts), turned, strict=True):
            state[key] = view.permute(0, 3, 1, 2) if turn else view
    return flat
