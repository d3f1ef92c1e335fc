"""The optimizers, usable alone in any training loop.

Settings and names load without torch, so that a suite can be checked quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from roulette_core.optimizers.catalogue import optimizer_names
from roulette_core.optimizers.members import MEMBERS, Member
from roulette_core.resampling.rounds import Round, RoundEpoch
from roulette_core.roulette.policy import Event
from roulette_core.roulette.timetable import Timetable
from roulette_core.scores import Direction, improves
from roulette_core.settings import ResamplingSettings, RouletteSettings

if TYPE_CHECKING:
    from roulette_core.averaging import WeightAverage
    from roulette_core.batch_statistics import measure_batch_statistics
    from roulette_core.optimizers.building import build_optimizer
    from roulette_core.optimizers.capabilities import (
        densify_gradients,
        evaluation_weights,
        has_evaluation_weights,
        needs_closure,
        needs_graph,
        takes_sparse_gradients,
    )
    from roulette_core.optimizers.memory import optimizer_state_bytes
    from roulette_core.resampling.search import Resampling, one_shot
    from roulette_core.roulette.optimizer import Roulette

__all__ = [
    "MEMBERS",
    "Direction",
    "Event",
    "Member",
    "Resampling",
    "ResamplingSettings",
    "Roulette",
    "RouletteSettings",
    "Round",
    "RoundEpoch",
    "Timetable",
    "WeightAverage",
    "build_optimizer",
    "densify_gradients",
    "evaluation_weights",
    "has_evaluation_weights",
    "improves",
    "measure_batch_statistics",
    "needs_closure",
    "needs_graph",
    "one_shot",
    "optimizer_names",
    "optimizer_state_bytes",
    "takes_sparse_gradients",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in (
            "averaging",
            "batch_statistics",
            "optimizers.building",
            "optimizers.capabilities",
            "optimizers.memory",
            "resampling.search",
            "roulette.optimizer",
        ):
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                globals()[name] = found
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
