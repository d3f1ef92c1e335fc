"""Has training become worse than in a reference study? docs/regression.md has the rules."""

from analysis.regression.gate import RegressionCheck, check
from analysis.regression.timeline import SuiteHistory, history

__all__ = ["RegressionCheck", "SuiteHistory", "check", "history"]
