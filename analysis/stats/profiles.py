"""Performance profiles. Modes lie along the first axis."""

import numpy as np
from numpy.typing import ArrayLike

from analysis.stats import Floats


def performance_ratios(times: ArrayLike) -> Floats:
    """Each mode's time over the best time for that problem (Dolan and Moré, 2002).

    `times` is [mode, problem], infinite where the mode does not solve the problem.
    """
    times = np.asarray(times, dtype=float)
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(times), np.inf, times / times.min(axis=0))


def performance_profile(ratios: Floats, factors: ArrayLike) -> Floats:
    """[mode, factor]: the share of problems that a mode solves within a factor of the best."""
    return (ratios[:, :, None] <= np.asarray(factors)).mean(axis=1)
