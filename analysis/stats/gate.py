"""The regression gate's test: is a loss shown to be within its margin, or beyond it?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.stats import ALPHA, Floats
from analysis.stats.paired import Estimate, holm


@dataclass(frozen=True)
class Ruling:
    word: NDArray[np.str_]
    """pass, regression or cannot decide."""
    bound: Floats
    """The one-sided 95% upper bound on the mean loss."""
    p_holm: Floats


def rule(losses: Sequence[Estimate], margins: Sequence[float]) -> Ruling:
    """Rule on a family of checks, which lie along the last axis of the result.

    A loss is positive where worse. Passing needs every check to pass, so only the claim of a
    regression is corrected for their number.
    """
    bound = np.transpose([loss.interval(1 - 2 * ALPHA)[1] for loss in losses])
    beyond = [loss.p_above(margin) for loss, margin in zip(losses, margins, strict=True)]
    p_holm = holm(np.transpose(beyond))
    conditions = [p_holm < ALPHA, bound <= np.asarray(margins)]
    return Ruling(np.select(conditions, ["regression", "pass"], "cannot decide"), bound, p_holm)
