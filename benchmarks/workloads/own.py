"""A workload from the user's own function."""

from contextlib import chdir
from copy import deepcopy

import torch

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.plugins import blaming, load_plugin
from benchmarks.streams import seed_global_generators
from benchmarks.workloads.factory import WorkloadFactory
from benchmarks.workloads.workload import Workload


class OwnFactory(WorkloadFactory):
    noun = "a `workload`"
    keys = frozenset({"workload", "args"})

    def needed(self, paths: Paths) -> str | None:
        return None

    def prepare(self, paths: Paths) -> str:
        workload = self.open(paths, 0, torch.device("cpu"))
        with blaming(str(self.task.workload)):
            return workload.fingerprint()

    def open(self, paths: Paths, seed: int, device: torch.device) -> Workload:
        reference = str(self.task.workload)
        # Not the trial's seed: a random split or generated data must be the same in every trial.
        seed_global_generators(0)
        build = load_plugin(reference, paths)
        seed_global_generators(0)
        with blaming(reference), chdir(paths.suite_dir):
            workload = build(**deepcopy(self.task.args))
            if not isinstance(workload, Workload):
                raise InputError(
                    f"it returned a {type(workload).__name__}. Return a benchmarks.Workload"
                )
            _ = workload.splits
        return workload
