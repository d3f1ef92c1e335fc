"""Has training become worse than in a reference study? docs/regression.md has the rules."""

from analysis.regression.gate import Check, check
from analysis.regression.timeline import History, history

__all__ = ["Check", "History", "check", "history"]
