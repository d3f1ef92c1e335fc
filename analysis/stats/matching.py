"""The budget at which a baseline matches a mode's final score."""

from dataclasses import dataclass

import numpy as np

from analysis.stats import Floats
from analysis.stats.paired import Sampling

_POINTS = 512


@dataclass(frozen=True)
class Match:
    """A budget with its 95% interval. 0 is below all that were tried, and infinity above."""

    n: int
    budget: float
    low: float
    high: float


def matching_budgets(
    budgets: Floats, baseline: Floats, scores: Floats, sampling: Sampling
) -> list[Match]:
    """For each row of `scores`, the least budget at which the baseline's mean is as high.

    `baseline` is [budget, seed], over ascending `budgets`, and each seed's scores are joined by a
    monotone cubic in the budget's logarithm. The interval holds the budgets at which the test of
    the difference finds neither side ahead (Fieller's method).
    """
    # Only a study with a grid over the budget should pay for this import.
    from scipy.interpolate import PchipInterpolator

    logs = np.log(budgets)
    points = np.union1d(np.linspace(logs[0], logs[-1], _POINTS), logs)
    known = ~np.isnan(baseline).any(axis=0)
    curve = np.where(known, PchipInterpolator(logs, np.nan_to_num(baseline))(points), np.nan)
    matches = []
    for ours in scores:
        gain = sampling.difference(ours, curve)
        budget, low, high = (_first_zero(points, lead) for lead in (gain.mean, *gain.interval()))
        matches.append(Match(int(gain.n[0]), budget, low, high))
    return matches


def _first_zero(points: Floats, lead: Floats) -> float:
    if np.isnan(lead).any():
        return np.nan
    if (lead > 0).all():
        return np.inf
    if lead[0] < 0:
        return 0
    after = int(np.argmax(lead <= 0))
    around = [after, max(after - 1, 0)]
    return float(np.exp(np.interp(0, lead[around], points[around])))
