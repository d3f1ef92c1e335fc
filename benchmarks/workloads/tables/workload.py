"""A task on a table, as a workload."""

import torch

from benchmarks.paths import Paths
from benchmarks.workloads.supervised.workload import Supervised, SupervisedFactory


class TableFactory(SupervisedFactory):
    """In fp32 by default: a table's scores differ in the fourth digit, which 16 bits lose."""

    noun = "a table"
    keys = frozenset({"dataset", "model", "validation", "loss", "score", "channels_last"})

    def open(self, paths: Paths, seed: int, device: torch.device) -> Supervised:
        data = self.dataset.open(paths, validation=self.task.validation, seed=seed, device=device)
        return Supervised(self.task, data, paths, device)
