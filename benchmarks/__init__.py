"""Suites, tasks, data, models, modes, and the training of one trial."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmarks.workloads.workload import Workload

__all__ = ["Workload"]


def __getattr__(name: str) -> Any:
    """`Workload` needs torch, which the command's --help must not wait for."""
    if name != "Workload":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from benchmarks.workloads.workload import Workload

    return Workload
