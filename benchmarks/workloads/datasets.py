"""A torch Dataset, read live. The global generators are seeded anew for each batch, so its random
transforms are the same in every mode, after a resume, and in any number of loader workers."""

import dataclasses
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset, default_collate

from benchmarks.errors import InputError
from benchmarks.plugins.watching import Watch
from benchmarks.streams import seed_global_generators, stream_seed
from benchmarks.workloads.batches import Batches, Sampling, Weighted

MOST_UNCOUNTED = 1_000_000
"""The examples that are evaluated of a stream without a length. One with more may be endless."""

type _Request = tuple[list[int], int]
"""A batch's rows, and the seed of its transforms. A tensor would reach a worker far slower."""


@dataclass(frozen=True)
class Loading:
    """How a workload wants its examples made into batches."""

    collate_fn: Callable[[list[Any]], Any] | None
    weight: Callable[[Any], Any] | None
    workers: int
    eval_batch_size: int | None
    folder: Path
    """Where the data set's relative paths start."""

    def weighted(self, batch: Any, examples: int) -> Weighted:
        weight = float(self.weight(batch)) if self.weight else examples
        if not 0 <= weight < math.inf:
            raise InputError(f"`weight` returned {weight}. Return a count, such as of tokens")
        return batch, weight

    def collate(self, examples: list[Any]) -> Weighted:
        return self.weighted((self.collate_fn or default_collate)(examples), len(examples))

    def where_it_reads[T](self, read: Callable[[], T]) -> T:
        """With workers, this process reads no example. A file that a data set opens on first use
        would be inherited by all of them, and they would move each other's place in it."""
        if not self.workers:
            return read()

        def in_a_worker() -> Iterator[Any]:
            try:
                yield read(), Watch.seen()
            except InputError as error:  # The loader would bury its message in a traceback.
                yield error, None

        result, watch = next(_in_workers(_Stream(in_a_worker), 1, torch.device("cpu")))
        if isinstance(result, InputError):
            raise result
        Watch.add(watch)
        return result


def batches_of(name: str, data: Any, loading: Loading) -> Batches:
    if isinstance(data, Batches):
        return data
    if isinstance(data, DataLoader):
        raise InputError(
            f"`{name}` is a DataLoader. Give its data set, with `collate_fn` and `workers` beside "
            "it; the task has the `batch_size`"
        )
    if isinstance(data, tuple) and data and all(hasattr(part, "shape") for part in data):
        raise InputError(f"`{name}` is a tuple of arrays. Give `TensorDataset(inputs, targets)`")
    if isinstance(data, str | bytes | Mapping):
        raise InputError(f"`{name}` is a {type(data).__name__}. Give a Dataset of examples")
    is_sized = hasattr(data, "__len__")
    if is_sized and not len(data):
        raise InputError(f"`{name}` is empty. Each split needs at least one example")
    if is_sized and hasattr(data, "__getitem__") and not isinstance(data, IterableDataset):
        return IndexedBatches(data, loading)
    if isinstance(data, Iterable) and not isinstance(data, Iterator):
        return StreamedBatches(name, data, loading)
    raise InputError(
        f"`{name}` is a {type(data).__name__}. Give a Dataset with `__len__` and `__getitem__`, "
        "or an IterableDataset, which can be read more than once"
    )


class IndexedBatches(Batches):
    def __init__(self, dataset: Any, loading: Loading) -> None:
        self.dataset, self._loading = dataset, loading

    def per_epoch(self, sampling: Sampling) -> int:
        return sampling.batches_per_epoch(len(self.dataset))

    def training(self, sampling: Sampling, start: int) -> Iterator[Weighted]:
        before, skipped = divmod(start, self.per_epoch(sampling))
        epochs = (sampling.epoch_rows(len(self.dataset), n) for n in itertools.count(before + 1))
        rows = itertools.islice(itertools.chain.from_iterable(epochs), skipped, None)
        seeds = (stream_seed(sampling.seed, "augmentation", n) for n in itertools.count(start))
        return self._load(zip(map(torch.Tensor.tolist, rows), seeds, strict=True), sampling.device)

    def evaluation(self, sampling: Sampling) -> Iterator[Weighted]:
        size = self._loading.eval_batch_size or sampling.batch_size
        batches = enumerate(itertools.batched(range(len(self.dataset)), size, strict=False))
        requests = ((list(rows), stream_seed(0, "evaluation", n)) for n, rows in batches)
        return self._load(requests, sampling.device)

    def sample(self, count: int) -> Any:
        size = len(self.dataset)
        rows = np.unique(np.linspace(0, size - 1, count).astype(np.int64)).tolist()
        # One by one, since examples of unequal shapes may be meant for batches of one.
        examples = [self[[row], seed][0] for seed, row in enumerate(rows)]
        return size, _in_memory(self.dataset), examples

    def __getitem__(self, request: _Request) -> Weighted:
        (rows, seed), dataset = request, self.dataset
        if type(dataset) is TensorDataset and self._loading.collate_fn is None:
            index = torch.from_numpy(np.array(rows))
            return self._loading.weighted([part[index] for part in dataset.tensors], len(rows))
        seed_global_generators(seed)
        with chdir(self._loading.folder):
            if fetch_all := getattr(dataset, "__getitems__", None):
                return self._loading.collate(fetch_all(rows))
            return self._loading.collate([dataset[row] for row in rows])

    def _load(self, requests: Iterator[_Request], device: torch.device) -> Iterator[Weighted]:
        if workers := self._loading.workers:
            return _on_device(_in_workers(self, workers, device, requests), device)
        return _on_device(map(self.__getitem__, requests), device)


class StreamedBatches(Batches):
    """Examples in the data set's own order. One worker reads them, since more would reorder it."""

    def __init__(self, name: str, dataset: Any, loading: Loading) -> None:
        self._name, self.dataset, self._loading = name, dataset, loading

    def per_epoch(self, sampling: Sampling) -> int | None:
        if not hasattr(self.dataset, "__len__"):
            return None
        return sampling.batches_per_epoch(len(self.dataset))

    def training(self, sampling: Sampling, start: int) -> Iterator[Weighted]:
        per_epoch = self.per_epoch(sampling)
        before, skipped = divmod(start, per_epoch) if per_epoch else (0, start)

        def epochs() -> Iterator[Weighted]:
            for epoch in itertools.count(before):
                order = epoch if sampling.reshuffle else 0
                batches = self._one_pass(sampling.batch_size, order, sampling.seed, epoch)
                yield from self._counted(batches, per_epoch) if per_epoch else batches

        return self._load(lambda: itertools.islice(epochs(), skipped, None), sampling.device)

    def evaluation(self, sampling: Sampling) -> Iterator[Weighted]:
        size = self._loading.eval_batch_size or sampling.batch_size
        return self._load(lambda: self._one_pass(size, 0, 0, 0), sampling.device)

    def sample(self, count: int) -> Any:
        first = [batch for batch, _ in itertools.islice(self._one_pass(1, 0, 0, 0), count)]
        return len(self.dataset) if hasattr(self.dataset, "__len__") else None, first

    def check_end(self) -> None:
        if hasattr(self.dataset, "__len__"):
            return
        with chdir(self._loading.folder):
            if list(itertools.islice(self.dataset, MOST_UNCOUNTED, MOST_UNCOUNTED + 1)):
                raise InputError(
                    f"`{self._name}` gives over {MOST_UNCOUNTED:,} examples, and each evaluation "
                    "reads all. Let it end sooner or, if it does end, give it a `__len__`"
                )

    def _counted(self, batches: Iterator[Weighted], expected: int) -> Iterator[Weighted]:
        """A resume finds its place from the length, so a wrong one would change the batches."""
        number = 0
        for number, batch in enumerate(batches, 1):
            if number == expected and next(batches, None) is not None:
                number += 1
                break
            yield batch
        if number != expected:
            raise InputError(
                f"`{self._name}` gives {'more' if number > expected else 'fewer'} examples than "
                f"its `__len__` of {len(self.dataset):,}. Correct that, or remove it and give the "
                "task `steps`"
            )

    def _one_pass(self, size: int, order: int, seed: int, epoch: int) -> Iterator[Weighted]:
        def examples() -> Iterator[Any]:
            if hasattr(self.dataset, "set_epoch"):
                self.dataset.set_epoch(order)
            yield from self.dataset

        stream, first_seed = examples(), stream_seed(seed, "augmentation", epoch)
        ahead: list[Any] = []
        for number in itertools.count():
            seed_global_generators((first_seed + number) % 2**32)
            with chdir(self._loading.folder):
                # Two are read ahead, so that a last example on its own can join this batch.
                ahead += itertools.islice(stream, size + 2 - len(ahead))
                if not ahead and not number:
                    raise InputError(f"`{self._name}` is empty, or can be read only once")
                if not ahead:
                    return
                taken = len(ahead) if len(ahead) == size + 1 > 2 else size
                batch, ahead = self._loading.collate(ahead[:taken]), ahead[taken:]
            yield batch

    def _load(
        self, stream: Callable[[], Iterator[Weighted]], device: torch.device
    ) -> Iterator[Weighted]:
        batches = _in_workers(_Stream(stream), 1, device) if self._loading.workers else stream()
        return _on_device(batches, device)


class _Stream(IterableDataset[Any]):
    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[Any]:
        return self._start()


def _in_memory(dataset: Any) -> Any:
    """What a fingerprint can cover whole at little cost."""
    if isinstance(dataset, Subset):
        return np.asarray(dataset.indices), _in_memory(dataset.dataset)
    return dataset.tensors if isinstance(dataset, TensorDataset) else None


def _in_workers(
    batches: Any, workers: int, device: torch.device, requests: Iterator[_Request] | None = None
) -> Iterator[Any]:
    loader: DataLoader[Any] = DataLoader(
        batches,
        batch_size=None,
        sampler=requests,
        num_workers=workers,
        collate_fn=lambda batch: batch,
        pin_memory=device.type == "cuda",
        # A forked worker needs nothing pickled, so lambdas and local classes work.
        multiprocessing_context="fork",
        generator=torch.Generator(),
    )
    running = [iter(loader)]
    handle = (batch for batch in running[0])
    # Collected as part of a cycle, a loader finds its queues closed and waits 5 s for each worker.
    weakref.finalize(handle, running.clear)
    return handle


def _on_device(batches: Iterator[Weighted], device: torch.device) -> Iterator[Weighted]:
    if device.type == "cpu":
        return batches
    return ((_moved(batch, device), weight) for batch, weight in batches)


def _moved(part: Any, device: torch.device) -> Any:
    if isinstance(part, torch.Tensor):
        return part.to(device, non_blocking=True)
    if hasattr(part, "to"):
        return part.to(device)
    if isinstance(part, Mapping):
        return {key: _moved(value, device) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return getattr(part, "_make", type(part))(_moved(item, device) for item in part)
    if dataclasses.is_dataclass(part) and not isinstance(part, type):
        given = {one.name: getattr(part, one.name) for one in dataclasses.fields(part) if one.init}
        return dataclasses.replace(part, **_moved(given, device))
    return part
