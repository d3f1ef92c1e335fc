"""A point in training that can be returned to: weights, buffers and random state."""

import random
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

Snapshot = dict[str, Any]  # tensors and plain data only, so that weights_only loads it


def take_snapshot(model: nn.Module) -> Snapshot:
    tensors = _tensors(model)
    gpus = {tensor.device.index for tensor in tensors.values() if tensor.is_cuda}
    kind, keys, *rest = np.random.get_state()  # noqa: NPY002 (users' transforms draw from it)
    return {
        "tensors": {name: tensor.detach().clone() for name, tensor in tensors.items()},
        "python": random.getstate(),
        "numpy": (kind, np.asarray(keys).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": {gpu: torch.cuda.get_rng_state(gpu) for gpu in gpus},
    }


@torch.no_grad()
def restore(model: nn.Module, snapshot: Snapshot) -> None:
    for name, tensor in _tensors(model).items():
        tensor.copy_(snapshot["tensors"][name])
    model.zero_grad()
    random.setstate(snapshot["python"])
    np.random.set_state(snapshot["numpy"])  # noqa: NPY002
    torch.set_rng_state(snapshot["torch"].cpu())
    for gpu, state in snapshot["cuda"].items():
        torch.cuda.set_rng_state(state.cpu(), gpu)


def _tensors(model: nn.Module) -> dict[str, torch.Tensor]:
    # Unlike state_dict, this includes buffers that are not persistent.
    return dict(chain(model.named_parameters(), model.named_buffers()))
