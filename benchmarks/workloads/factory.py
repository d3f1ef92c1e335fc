"""From a task in a suite to its workload. Each kind of data has one factory."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import torch

from benchmarks.paths import Paths
from benchmarks.workloads.workload import Workload
from roulette_core import Direction

if TYPE_CHECKING:
    from benchmarks.task import Task


class Defaults(NamedTuple):
    """What a verdict rests on when the task does not say."""

    metric: str = "loss"
    margin: float = 0.005
    relative: bool = True
    """Whether the margin is a fraction of the baseline's score."""


class WorkloadFactory(ABC):
    noun: ClassVar[str]
    """What a message calls such a task's data: "a table"."""
    keys: ClassVar[frozenset[str]]
    """Which of the task's keys about data and models apply. The others are refused."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.dataset: Any = task.dataset

    @property
    def defaults(self) -> Defaults:
        return Defaults()

    @property
    def directions(self) -> dict[str, Direction]:
        """Of the metrics that are known without loading anything."""
        return {"loss": "min"}

    @property
    def suits_half_precision(self) -> bool:
        """Whether `precision: auto` may choose 16 bits."""
        return False

    def plugins(self) -> list[str]:
        """Those that the `dataset` block names."""
        return []

    def needed(self, paths: Paths) -> str | None:
        """What `prepare` still has to download or decode. Writes and fetches nothing."""
        return self.dataset.needed(paths)

    def prepare(self, paths: Paths) -> str:
        """Fetch and cache the data, once on each node. Gives its fingerprint."""
        return self.dataset.prepare(paths)

    @abstractmethod
    def open(self, paths: Paths, seed: int, device: torch.device) -> Workload:
        """One trial's workload, whose fingerprint is the one that `prepare` gives."""
