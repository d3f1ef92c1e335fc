"""A digest of a data set that is read live, from its length and a sample of its batches."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from benchmarks.workloads.batches import Batches

_SAMPLED = 32


def fingerprint_of(splits: Mapping[str, Batches]) -> str:
    return digest_of({name: split.sample(_SAMPLED) for name, split in splits.items()})


def digest_of(batch: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(batch):
        digest.update(piece)
    return digest.hexdigest()[:16]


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
