"""Losses, scores and final metrics, for each kind of task."""

from benchmarks.workloads.supervised.objectives.defaults import DEFAULTS, DIRECTIONS
from benchmarks.workloads.supervised.objectives.kinds import objective_for
from benchmarks.workloads.supervised.objectives.objective import Objective

__all__ = ["DEFAULTS", "DIRECTIONS", "Objective", "objective_for"]
