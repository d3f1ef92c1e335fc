"""When each comparison of a family stops taking seeds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.stats import ALPHA, Floats, Mask
from analysis.stats.boundaries import Looks
from analysis.stats.decision import Evidence, weigh
from analysis.stats.paired import Estimate, Sampling, holm, mean_present


@dataclass(frozen=True)
class Family:
    """A study's comparisons of a mode with its baseline. Arrays are [..., comparison, seed]."""

    ours: Floats
    theirs: Floats
    """Both sides' scores, turned so that higher is better."""
    excess_divergence: Floats
    """Its sum over seeds is positive where the mode diverged more often than the baseline."""
    margins: Floats
    relative: Mask
    """Which comparisons' margins are fractions of the baseline's mean."""

    def first(self, seeds: int) -> Family:
        by_seed = (self.ours, self.theirs, self.excess_divergence)
        ours, theirs, excess = (values[..., :seeds] for values in by_seed)
        return Family(ours, theirs, excess, self.margins, self.relative)

    @property
    def absolute_margins(self) -> Floats:
        return self.margins * np.where(self.relative, np.abs(mean_present(self.theirs)), 1)

    @property
    def unstable(self) -> Mask:
        return self.excess_divergence.sum(axis=-1) > 0

    def gain(self, sampling: Sampling) -> Estimate:
        return sampling.difference(self.ours, self.theirs)

    def evidence(self, sampling: Sampling, whole: Mask) -> Evidence:
        return weigh(self.gain(sampling), self.absolute_margins, self.unstable, whole)


def seeds_to_take(family: Family, ended: Mask, looks: Looks) -> NDArray[np.int64]:
    """The look that each comparison is sure to reach, given the pairs of trials that have `ended`.

    Through Holm's correction, whether one comparison stops at a look can depend on the others at
    that look. It goes on without waiting for them if no result of theirs could stop it. So counts
    only grow as trials end, and their final values do not depend on the order.

    A comparison in which a trial ended without a score stops there, and lends the others nothing.
    """
    shape = ended.shape[:-1]
    counts = np.zeros(shape, dtype=np.int64)
    going, unknown = np.ones(shape, dtype=bool), np.zeros(shape, dtype=bool)
    p_values = np.ones((2, *shape))
    for n in looks:
        counts[going] = n
        unknown |= going & ~ended[..., :n].all(axis=-1)
        going &= ~unknown
        if not going.any():
            break
        seen = family.first(n)
        whole = ~np.isnan(seen.ours + seen.theirs).any(axis=-1)
        evidence = seen.evidence(Sampling(looks=looks), whole)
        p_values = np.where(going, [evidence.p_differs, evidence.p_equivalent], p_values)
        may_stop, stops = (
            (holm(np.where(unknown, extreme, p_values)) < ALPHA).any(axis=0) for extreme in (0, 1)
        )
        unknown |= going & may_stop & ~stops
        going &= whole & ~may_stop
    return counts
