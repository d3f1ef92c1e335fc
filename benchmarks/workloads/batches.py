"""A split of a data set, as the training loop reads it: batches, each with its weight."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from benchmarks.streams import stream_seed

type Weighted = tuple[Any, float]
"""A batch on the trial's device, and how much it counts in a mean: usually its examples."""


@dataclass(frozen=True)
class Sampling:
    """All that decides a trial's batches. No mode has a say in it, which is what pairs modes."""

    batch_size: int
    seed: int
    reshuffle: bool
    device: torch.device

    def batches_per_epoch(self, examples: int) -> int:
        whole, rest = divmod(examples, self.batch_size)
        # Batch normalisation cannot train on one example, so that joins the batch before.
        return max(1, whole + (rest > 1))

    def epoch_rows(self, examples: int, epoch: int) -> list[torch.Tensor]:
        """The rows of each batch of an epoch, which counts from 1."""
        seed = stream_seed(self.seed, "order", epoch if self.reshuffle else 1)
        order = torch.randperm(examples, generator=torch.Generator().manual_seed(seed))
        batches = list(order.split(self.batch_size))
        last = self.batches_per_epoch(examples) - 1
        return [*batches[:last], torch.cat(batches[last:])]


class Batches(ABC):
    """A split that makes its own batches. A `Workload` takes one in place of a torch Dataset."""

    @abstractmethod
    def per_epoch(self, sampling: Sampling) -> int | None:
        """The training batches in one pass, or None for a stream of unknown length."""

    @abstractmethod
    def training(self, sampling: Sampling, start: int) -> Iterator[Weighted]:
        """Batches without end, from number `start`. A batch follows from its number alone."""

    @abstractmethod
    def evaluation(self, sampling: Sampling) -> Iterator[Weighted]:
        """The whole split, in the same batches each time."""

    def sample(self, count: int) -> Any:
        """What a fingerprint is made from: the size, and `count` examples."""
        one_by_one = Sampling(1, 0, False, torch.device("cpu"))
        first = [batch for batch, _ in islice(self.training(one_by_one, 0), count)]
        return self.per_epoch(one_by_one), first

    def check_end(self) -> None:  # noqa: B027
        """Raise an InputError if an evaluation would never end."""
