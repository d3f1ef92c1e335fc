"""Moving idle members' state off a GPU whose memory is short."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.optim import Optimizer

from roulette_core.optimizers.loading import map_tensors

type Parked = list[tuple[dict[str, Any], str, torch.device]]

# Adan, the largest of the paper's pool, has four copies of the weights and makes six in a step.
_COPIES_OF_A_MEMBER = 10
_USABLE_SHARE = 0.8  # the rest is for fragmentation and other processes


def memory_is_short(params: Sequence[torch.Tensor]) -> bool:
    """Whether one more member might not fit on the weights' GPUs."""
    return any(
        lacks_room(
            weights=sum(param.nbytes for param in params if param.device == device),
            peak=torch.cuda.max_memory_allocated(device),
            available=torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device),
        )
        for device in {param.device for param in params if param.is_cuda}
    )


def lacks_room(*, weights: int, peak: int, available: int) -> bool:
    """All in bytes: the weights, the most that training has held, and all that it could hold."""
    return peak + _COPIES_OF_A_MEMBER * weights > _USABLE_SHARE * available


def park(optimizer: Optimizer) -> Parked:
    """Move a member's state to the host, and say what `unpark` must bring back."""
    parked: Parked = []
    for state in optimizer.state.values():
        for key, value in state.items() if isinstance(state, dict) else ():
            tensors: list[torch.Tensor] = []
            map_tensors(tensors.append, value)
            if tensors and not tensors[0].is_cpu:
                parked.append((state, key, tensors[0].device))
                state[key] = map_tensors(torch.Tensor.cpu, value)
    return parked


def unpark(parked: Parked) -> None:
    for state, key, device in parked:
        state[key] = map_tensors(partial(torch.Tensor.to, device=device), state[key])
