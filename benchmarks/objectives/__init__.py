"""Losses, scores and final metrics, for each kind of task."""

from benchmarks.objectives.defaults import DEFAULTS, Defaults
from benchmarks.objectives.kinds import objective_for
from benchmarks.objectives.objective import Objective

__all__ = ["DEFAULTS", "Defaults", "Objective", "objective_for"]
