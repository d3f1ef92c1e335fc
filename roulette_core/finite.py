"""Whether tensors hold only finite numbers."""

from collections.abc import Iterable

import torch


@torch.no_grad()
def all_finite(tensors: Iterable[torch.Tensor | None]) -> bool:
    """One pass over the tensors and, if they are finite, one host sync."""
    dense = [t._values() if t.is_sparse else t for t in tensors if t is not None]
    if torch.nn.utils.get_total_norm(dense).isfinite():
        return True
    return all(tensor.isfinite().all() for tensor in dense)  # the norm alone may have overflowed
