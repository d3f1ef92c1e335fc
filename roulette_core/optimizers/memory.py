"""How much memory an optimizer's state takes."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from roulette_core.optimizers.capabilities import parameters_of

_PLAIN = frozenset({type(None), bool, int, float, str})
"""Most of what an optimizer holds, and slow to rule out by `isinstance`."""


def optimizer_state_bytes(optimizer: Optimizer) -> int:
    """The bytes of all tensors that it holds, on any device, but the weights and their gradients.

    That covers a roulette's members, wrapped optimizers and state kept outside `state`. Tensors
    that share memory count once.

    >>> weight = nn.Parameter(torch.zeros(100))
    >>> weight.grad = torch.ones(100)
    >>> optimizer = torch.optim.SGD([weight], momentum=0.9)
    >>> optimizer.step()
    >>> optimizer_state_bytes(optimizer)
    400
    """
    params = parameters_of(optimizer)
    theirs = _storages([*params, *(param.grad for param in params if param.grad is not None)])
    held = _storages(list(_tensors_in(optimizer, {id(param) for param in params})))
    return sum(storage.nbytes() for key, storage in held.items() if key not in theirs)


def _storages(tensors: list[torch.Tensor]) -> dict[int, torch.UntypedStorage]:
    parts = [p for t in tensors for p in ((t._indices(), t._values()) if t.is_sparse else (t,))]
    return {id(storage): storage for storage in (part.untyped_storage() for part in parts)}


def _tensors_in(root: object, params: Collection[int]) -> Iterator[torch.Tensor]:
    seen: set[int] = set()
    pending: list[Any] = [root]
    while pending:
        if type(item := pending.pop()) in _PLAIN or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, torch.Tensor):
            yield item
        elif isinstance(item, Mapping):
            pending += item.values()
        elif isinstance(item, list | tuple | set | deque):
            pending += item
        elif isinstance(item, nn.Module):
            # A copy of the model, as for an average, is state. The model itself is not.
            if not any(id(param) in params for param in item.parameters()):
                pending += [*item.parameters(), *item.buffers()]
        elif not isinstance(item, type | ModuleType):
            pending += getattr(item, "__dict__", {}).values()
