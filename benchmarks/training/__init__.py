"""Training one trial: `start` it, `advance` it until it is `done`, then `conclude` it.

The loop itself is in trainer.py.
"""

from benchmarks.training.scoring import conclude
from benchmarks.training.setup import start
from benchmarks.training.strategies import Strategy

__all__ = ["Strategy", "conclude", "start"]
