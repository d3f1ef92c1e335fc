"""Trials one after another in this process, for a debugger or a machine without Ray."""

import torch

from benchmarks.errors import InputError
from benchmarks.hardware import Hardware, Precision
from benchmarks.suite import Resources
from ray_jobs.claim import Claim
from ray_jobs.job import Job, Listener
from ray_jobs.worker.execution import Execution


def local_hardware(resources: Resources) -> Hardware:
    if resources.gpus and not torch.cuda.is_available():
        raise InputError("resources.gpus asks for a GPU, and torch sees none on this machine")
    return resources.hardware(has_gpus=torch.cuda.is_available())


class InProcess:
    def __init__(self, resources: Resources) -> None:
        hardware = local_hardware(resources)
        self._hardware = Hardware(hardware.threads, gpus=1 if hardware.gpus else 0)

    def fastest_precision(self) -> Precision:
        return self._hardware.fastest_precision()

    def check(self, claim: Claim) -> None:
        """This process wrote the claim, so it sees the store."""

    def run(self, jobs: list[Job], listener: Listener) -> None:
        for job in jobs:
            execution = Execution(job, self._hardware)
            while (update := execution.advance()).status == "running":
                listener(update)
            listener(update)

    def close(self) -> None:
        """Nothing was started."""
