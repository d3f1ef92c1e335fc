"""Batches for one trial, from a decoded data set."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.errors import InputError, unknown
from benchmarks.workloads.images.augment.pipeline import Pipeline
from benchmarks.workloads.images.augment.transfer import Integers, upload
from benchmarks.workloads.images.data.decoded import Decoded
from benchmarks.workloads.supervised.data import Batch

# How many values are augmented in one go. A CPU wants them in its cache; a GPU wants few launches.
_CPU_VALUES = 1 << 19
_GPU_VALUES = 1 << 24
_SCORING_PIXELS = 1 << 18
_SHARE_OF_FREE_MEMORY = 0.25

_resident: dict[tuple[str, torch.device], torch.Tensor] = {}
"""The data set that this process last put on a device, kept for its next trial."""


class ImageSplit(NamedTuple):
    data: Decoded
    indices: Integers


class ImageData:
    """`LabelledData`. `splits` holds `train`, `val`, `test` and any further test splits."""

    def __init__(
        self, splits: dict[str, ImageSplit], pipeline: Pipeline, device: torch.device
    ) -> None:
        self._scored = dict(splits)
        self._train = self._scored.pop("train")
        self._pipeline = pipeline
        self._device = device
        self._on_device = _keep_on_device(self._train.data, device)
        self.input_shape: tuple[int, ...] = pipeline.output_shape
        self.normalization = pipeline.normalization
        self.outputs = self._train.data.classes
        self.train_size = len(self._train.indices)
        self.test_splits = [split for split in self._scored if split != "val"]

    def training(self, batches: Sequence[torch.Tensor], seed: int) -> Iterator[Batch]:
        data, indices = self._train
        # Unlike Generator's, RandomState's stream is frozen across NumPy releases.
        random = np.random.RandomState(np.random.PCG64(seed % 2**64))
        values = _CPU_VALUES if self._device.type == "cpu" else _GPU_VALUES
        at_once = max(1, values // math.prod(self.input_shape) // max(map(len, batches), default=1))
        for start in range(0, len(batches), at_once):
            group = list(batches[start : start + at_once])
            images, labels = self._fetch(data, indices[torch.cat(group).numpy()])
            inputs = self._pipeline.for_training(images, random)
            sizes = [len(batch) for batch in group]
            yield from map(
                Batch, inputs.split_with_sizes(sizes), labels.split_with_sizes(sizes), strict=True
            )

    def scoring(self, split: str) -> Iterator[Batch]:
        if split not in self._scored:
            raise InputError(unknown("split", split, self._scored))
        data, indices = self._scored[split]
        size = min(1024, max(16, _SCORING_PIXELS // math.prod(self.input_shape[1:])))
        for start in range(0, len(indices), size):
            images, labels = self._fetch(data, indices[start : start + size])
            yield Batch(self._pipeline.for_scoring(images), labels)

    def _fetch(self, data: Decoded, rows: Integers) -> tuple[torch.Tensor, torch.Tensor]:
        """Fresh copies of these rows' images and labels, on the device."""
        if self._on_device is not None and data is self._train.data:
            images = self._on_device.index_select(0, upload(rows, self._device))
        else:
            images = upload(data.images.take(rows, axis=0), self._device)
        return images, upload(data.labels[rows], self._device)


def _keep_on_device(data: Decoded, device: torch.device) -> torch.Tensor | None:
    """All the images on a GPU that has room. Either way a batch holds the same bytes."""
    key = data.fingerprint, device
    if key not in _resident:
        _resident.clear()
        if not _has_room(device, data.images.nbytes):
            return None
        _resident[key] = torch.tensor(data.images, device=device)
    return _resident[key]


def _has_room(device: torch.device, size: int) -> bool:
    if device.type != "cuda":
        return False
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return size <= _SHARE_OF_FREE_MEMORY * (torch.cuda.mem_get_info(device)[0] + unused)
