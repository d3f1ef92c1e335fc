"""Training one trial: `start` it, `advance` it until it is `done`, then `conclude` it.

The loop itself is in learner.py.
"""

from benchmarks.training.courses import Course
from benchmarks.training.scoring import conclude
from benchmarks.training.setup import start

__all__ = ["Course", "conclude", "start"]
