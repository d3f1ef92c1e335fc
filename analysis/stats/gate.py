"""The regression gate's test: is a loss shown to be within its margin, or beyond it?"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.stats import ALPHA, Floats
from analysis.stats.paired import estimate, holm


@dataclass(frozen=True)
class Ruling:
    word: NDArray[np.str_]
    """pass, regression or cannot decide."""
    bound: Floats
    """The one-sided 95% upper bound on the mean loss."""
    p_holm: Floats


def rule(losses: ArrayLike, margins: ArrayLike, steps: ArrayLike = 0) -> Ruling:
    """Rule on a family of checks. `losses` is [..., check, seed], positive where worse.

    `steps` is the unit to which each check's measurements are rounded, if they are. Passing needs
    every check to pass, so only the claim of a regression is corrected for their number.
    """
    loss = estimate(losses).rounded_to(steps)
    bound, p_holm = loss.interval(1 - 2 * ALPHA)[1], holm(loss.p_above(margins))
    conditions = [p_holm < ALPHA, bound <= np.asarray(margins)]
    return Ruling(np.select(conditions, ["regression", "pass"], "cannot decide"), bound, p_holm)
