"""The command line, `run()`, scheduling on Ray Tune, and the MLflow mirror."""

import gc
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray_jobs.api import RunError, run

__all__ = ["RunError", "run"]

# Every process of ours starts by importing large libraries. At Python's default threshold the
# collector spends a fifth of that time walking objects that are all still in use.
gc.set_threshold(50_000)


def __getattr__(name: str) -> Any:
    """`run` needs torch, which the command's --help must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ray_jobs import api

    return getattr(api, name)
