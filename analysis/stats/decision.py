"""From paired gains to a decision, and how many seeds an open one would need."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from analysis.stats import ALPHA, Floats, Mask
from analysis.stats.paired import estimate, holm

MOST_SEEDS = 1000
_POWER = 0.8
_NO_SPREAD = 1e4
"""An effect size beyond this is one difference repeated, up to single precision's rounding."""


@dataclass(frozen=True)
class Decision:
    word: NDArray[np.str_]
    """better, worse, equivalent or undecided."""
    p_holm: Floats
    tied: Mask
    """Where so few seeds gave one and the same gain that it may be chance."""


def decide(gains: ArrayLike, margins: ArrayLike) -> Decision:
    """Judge a family of comparisons. `gains` is [..., comparison, seed], positive where better.

    A 95% interval inside the margin is "equivalent", even if it excludes zero.
    """
    gain = estimate(gains)
    low, high = gain.interval()
    p_holm = holm(gain.p_value)
    # Accuracy moves in whole test examples, so a few seeds can agree exactly by luck, and t is
    # then infinite. The sign test says when there are enough of them.
    tied = (np.abs(gain.effect_size) > _NO_SPREAD) & (2.0 ** (1 - gain.n) > ALPHA)
    inside = np.maximum(-low, high) <= np.asarray(margins)
    differs = p_holm < ALPHA
    word = np.select(
        [tied, inside, differs & (gain.mean > 0), differs],
        ["undecided", "equivalent", "better", "worse"],
        "undecided",
    )
    return Decision(word, p_holm, tied)


def seeds_to_decide(gains: ArrayLike, margin: float, family: int) -> int | None:
    """The seeds in all that would decide four times in five, if mean and spread stayed as seen.

    None if there is no spread to go by, or if MOST_SEEDS would not do.
    """
    gain = estimate(gains)
    seeds = np.arange(max(int(gain.n), 1) + 1, MOST_SEEDS + 1)
    error, power = gain.sd / np.sqrt(seeds), stdtrit(seeds - 1, _POWER)
    differs = abs(gain.mean) >= (stdtrit(seeds - 1, 1 - ALPHA / 2 / family) + power) * error
    inside = margin - abs(gain.mean) >= (stdtrit(seeds - 1, 1 - ALPHA / 2) + power) * error
    enough = seeds[differs | inside]
    return int(enough[0]) if enough.size else None
