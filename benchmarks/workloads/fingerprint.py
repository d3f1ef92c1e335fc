"""A digest of a data set that is read live, from its length and a sample of its batches."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset, TensorDataset

from benchmarks.workloads.batches import Batches, Sampling
from benchmarks.workloads.datasets import IndexedBatches

_SAMPLED = 32


def fingerprint_of(splits: Mapping[str, Batches]) -> str:
    return digest_of({name: _sample(split) for name, split in splits.items()})


def digest_of(batch: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(batch):
        digest.update(piece)
    return digest.hexdigest()[:16]


def _sample(split: Batches) -> Any:
    one_by_one = Sampling(1, 0, False, torch.device("cpu"))
    if not isinstance(split, IndexedBatches):
        first = itertools.islice(split.training(one_by_one, 0), _SAMPLED)
        return split.per_epoch(one_by_one), [batch for batch, _ in first]
    size = len(split.dataset)
    rows = np.unique(np.linspace(0, size - 1, _SAMPLED).astype(np.int64)).tolist()
    # One by one, since examples of unequal shapes may be meant for batches of one.
    return size, _in_memory(split.dataset), [split[[row], seed][0] for seed, row in enumerate(rows)]


def _in_memory(dataset: Any) -> Any:
    """What can be covered whole at little cost."""
    if isinstance(dataset, Subset):
        return np.asarray(dataset.indices), _in_memory(dataset.dataset)
    return dataset.tensors if isinstance(dataset, TensorDataset) else None


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray) and value.dtype in (np.float32, np.float64):
        value = torch.from_numpy(value.copy())
    if isinstance(value, torch.Tensor):
        dense = value.detach().cpu().to_dense()
        dense = torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
        # Processors differ in the last bits of a transform's arithmetic.
        value = (dense.bfloat16().view(torch.int16) if dense.is_floating_point() else dense).numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield repr(value.shape).encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif isinstance(value, str | bytes | int | float | np.generic | None):
        yield repr(value).encode()
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _pieces((key, value[key]))
    elif isinstance(value, list | tuple | np.ndarray):
        for item in value:
            yield from _pieces(item)
    else:
        fields = getattr(value, "__dict__", {})
        if dataclasses.is_dataclass(value):  # It may have slots.
            fields = {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
        held = (one for one in fields.values() if isinstance(one, torch.Tensor | np.ndarray))
        yield from _pieces([type(value).__name__, *held])
