"""From gains to a decision, and how many seeds an open one would need."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from analysis.stats import ALPHA, Floats, Mask
from analysis.stats.paired import Estimate, holm

MOST_SEEDS = 1000
_POWER = 0.8
_NO_SPREAD = 1e4
"""An effect size beyond this is one difference repeated, up to single precision's rounding."""


@dataclass(frozen=True)
class Evidence:
    """The tests of a family of comparisons, which lie along the last axis, not yet corrected."""

    ahead: Mask
    p_differs: Floats
    p_equivalent: Floats
    """Under ALPHA where the 95% interval lies within the margin."""
    tied: Mask
    """Where so few seeds gave one and the same gain that it may be chance."""
    barred: Mask
    """Where no verdict can be given, whatever the tests say."""


@dataclass(frozen=True)
class Decision:
    word: NDArray[np.str_]
    """better, worse, equivalent or undecided."""
    p_holm: Floats


def weigh(
    gain: Estimate, margins: ArrayLike, unstable: ArrayLike = False, whole: ArrayLike = True
) -> Evidence:
    """The evidence in `gain`, which is positive where a mode is better.

    A mode that is `unstable`, diverging more often than its baseline, can only be worse. A
    comparison is `whole` if it has all its planned seeds.
    """
    sequential, identical = bool(gain.looks), (gain.sd == 0) & (gain.mean == 0)
    # Accuracy moves in whole test examples, so a few seeds can agree exactly by luck, and t is
    # then infinite. The sign test says when there are enough of them.
    tied = (np.abs(gain.effect_size) > _NO_SPREAD) & (2.0 ** (1 - gain.n) > ALPHA)
    if sequential:
        # Scores that never vary do not show what one example is worth, which may exceed the margin.
        tied = tied | identical & (gain.n < max(gain.looks))
    p_equivalent = np.where(identical, 0, 2 * gain.p_within(margins))
    inside = p_equivalent < ALPHA
    barred = tied | ~np.asarray(whole) | np.asarray(unstable) & (inside | (gain.mean > 0))
    return Evidence(
        ahead=gain.mean > 0,
        # A barred comparison may go on and change, so no other may stop on the strength of its p.
        p_differs=np.where(barred & sequential, 1.0, gain.p_value),
        p_equivalent=np.where(barred, 1.0, p_equivalent),
        tied=tied,
        barred=barred,
    )


def decide(evidence: Evidence) -> Decision:
    """Judge a family. An interval inside the margin is "equivalent", even if it excludes zero.

    The claims of equivalence are a Holm family of their own.
    """
    p_holm = holm(evidence.p_differs)
    inside = holm(evidence.p_equivalent) < ALPHA
    differs = p_holm < ALPHA
    word = np.select(
        [evidence.barred, inside, differs & evidence.ahead, differs],
        ["undecided", "equivalent", "better", "worse"],
        "undecided",
    )
    return Decision(word, p_holm)


def seeds_to_decide(gain: Estimate, margin: float, family: int) -> int | None:
    """The seeds in all that would decide four times in five, if mean and spread stayed as seen.

    None if there is no spread to go by, or if MOST_SEEDS would not do.
    """
    seeds = np.arange(max(int(gain.n), 1) + 1, MOST_SEEDS + 1)
    error, power = gain.sd / np.sqrt(seeds), stdtrit(seeds - 1, _POWER)
    distance = np.maximum(abs(gain.mean), margin - abs(gain.mean))
    enough = seeds[distance >= (stdtrit(seeds - 1, 1 - ALPHA / 2 / family) + power) * error]
    return int(enough[0]) if enough.size else None
