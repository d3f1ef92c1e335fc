"""How a mode spends its budget. Only this package knows the kinds of mode apart."""

from benchmarks.training.strategies.base import Strategy, StrategySpec
from benchmarks.training.strategies.fixed import FixedSpec
from benchmarks.training.strategies.resampling import OneShotSpec, ResamplingSpec
from benchmarks.training.strategies.roulette import RouletteSpec

__all__ = ["MIXTURES", "FixedSpec", "Strategy", "StrategySpec"]

MIXTURES: dict[str, type[StrategySpec]] = {
    spec.kind: spec for spec in (RouletteSpec, ResamplingSpec, OneShotSpec)
}
"""By the `optimizer` that names them. Any other `optimizer` trains alone."""
