"""Whether a GPU that is on offer can train, which only running a kernel on it shows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch

from benchmarks.errors import InputError
from benchmarks.runtime import Precision, Runtime
from benchmarks.suite import Resources
from ray_jobs.terminal import say


@dataclass(frozen=True)
class Hardware:
    runtime: Runtime
    fastest_precision: Precision


def inspect(runtime: Runtime) -> Hardware | str:
    """Call it where trials will train. Gives the reason if they cannot."""
    if not runtime.gpus:
        return Hardware(runtime, runtime.fastest_precision())
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.ones(1, device=runtime.device).add(1).item()
            return Hardware(runtime, runtime.fastest_precision())
        except Exception as error:
            return str(error).strip().partition("\n")[0]


def usable(
    resources: Resources, runtime: Runtime, inspected: Callable[[Runtime], Hardware | str]
) -> Hardware:
    """`runtime`, or the CPU in place of a GPU that is of no use and that nobody asked for."""
    found = inspected(runtime)
    if isinstance(found, Hardware):
        return found
    if resources.gpus:
        raise InputError(f"resources.gpus asks for a GPU, and torch cannot use one: {found}")
    say(f"Training on the CPU, since torch cannot use the GPU: {found}")
    return usable(resources, resources.runtime(has_gpus=False), inspected)
