"""Losses, scores and final metrics, for each kind of task."""

from benchmarks.workloads.supervised.objectives.defaults import DEFAULTS, Defaults
from benchmarks.workloads.supervised.objectives.kinds import objective_for
from benchmarks.workloads.supervised.objectives.objective import Objective

__all__ = ["DEFAULTS", "Defaults", "Objective", "objective_for"]
