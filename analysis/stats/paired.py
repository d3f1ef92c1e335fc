"""Tests and intervals on means and differences."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from analysis.stats import ALPHA, Floats
from analysis.stats.boundaries import Looks, repeated_p, threshold

EXACT_SEEDS = 15
"""Up to this many seeds, the permutation test tries every pattern of signs."""
_SINGLE_PRECISION = 1e-6


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with Student's t inference. What needs two seeds is NaN below that."""

    n: NDArray[np.int64]
    mean: Floats
    sd: Floats
    looks: Looks = ()
    """Of a sequential study. P-values and intervals then hold at whichever look it stops."""
    welch_degrees: Floats | None = None
    skewness: Floats | float = 0.0
    """Where given, tests and intervals reach further on the side of the longer tail."""

    @property
    def degrees_of_freedom(self) -> Floats:
        plain = np.where(self.n > 1, self.n - 1, np.nan)
        return plain if self.welch_degrees is None else self.welch_degrees

    @property
    def standard_error(self) -> Floats:
        return self.sd / np.sqrt(np.maximum(self.n, 1))

    @property
    def effect_size(self) -> Floats:
        """Cohen's d_z. Without spread it is 0 for a mean of 0, and else infinite."""
        return _ratio(self.mean, self.sd)

    @property
    def p_value(self) -> Floats:
        """Two-sided, against a mean of zero."""
        return 2 * self._tail(np.abs(self.mean), -np.sign(self.mean))

    def p_above(self, limit: ArrayLike) -> Floats:
        """One-sided: small when the mean exceeds `limit`."""
        return self._tail(self.mean - np.asarray(limit), -1)

    def p_within(self, margin: ArrayLike) -> Floats:
        """The larger p of two one-sided tests: small when the mean lies within ± `margin`."""
        margin = np.asarray(margin)
        return np.maximum(self.p_above(-margin), self._tail(margin - self.mean, 1))

    def with_spread(self, least: ArrayLike) -> Estimate:
        """With a standard deviation of at least `least`."""
        return replace(self, sd=np.maximum(self.sd, np.asarray(least, float)))

    def rounded_to(self, step: ArrayLike) -> Estimate:
        """With no less spread than two roundings to `step` give, unless the mean is zero.

        Whole epochs often differ alike on a few seeds by luck, which would make t infinite.
        """
        return self.with_spread(np.where(self.mean == 0, 0, np.asarray(step) / np.sqrt(6)))

    def interval(self, level: float = 1 - ALPHA) -> tuple[Floats, Floats]:
        missed = threshold(1 - level, self.n, self.looks) if self.looks else 1 - level
        t = stdtrit(self.degrees_of_freedom, 1 - missed / 2)
        return self.mean - t * self._error(-1), self.mean + t * self._error(1)

    def _error(self, side: Floats | int) -> Floats:
        """The standard error below the mean (-1) or above it (1).

        The first Edgeworth term moves t's quantile z by skewness (2z² + 1) / (6 sqrt(n)), which is
        about z skewness / sqrt(n) at the quantiles of our looks. It is never used to narrow.
        """
        towards = np.maximum(side * self.skewness, 0)
        return self.standard_error * (1 + towards / np.sqrt(np.maximum(self.n, 1)))

    def _tail(self, distance: Floats, side: Floats | int) -> Floats:
        """The p-value of a true mean that lies `distance` away on `side`."""
        p = stdtr(self.degrees_of_freedom, -_ratio(distance, self._error(side)))
        return np.maximum(repeated_p(2 * p, self.n, self.looks) / 2, p) if self.looks else p


def mean_present(values: ArrayLike) -> Floats:
    """The mean of the values that are not NaN; NaN, without a warning, if there are none."""
    values = np.asarray(values, dtype=float)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1)


def estimate(values: ArrayLike, looks: Looks = ()) -> Estimate:
    """The mean of `values`. Given paired differences, this is the paired t-test."""
    values = np.asarray(values, dtype=float)
    n, mean = (~np.isnan(values)).sum(axis=-1), mean_present(values)
    with np.errstate(over="ignore"):
        squares = np.nansum((values - np.expand_dims(mean, -1)) ** 2, axis=-1)
    return Estimate(n, mean, np.sqrt(squares / np.where(n > 1, n - 1, np.nan)), looks)


@dataclass(frozen=True)
class Sampling:
    """How a study's seeds came about, which decides the test for a difference."""

    paired: bool = True
    looks: Looks = ()

    def difference(self, ours: ArrayLike, theirs: ArrayLike) -> Estimate:
        """`ours` minus `theirs`, by the paired t-test or, without pairs, by Welch's."""
        ours, theirs = np.broadcast_arrays(np.asarray(ours, float), np.asarray(theirs, float))
        if not self.paired:
            return _welch(estimate(ours), estimate(theirs))
        difference = estimate(ours - theirs, self.looks)
        if not self.looks:
            return difference
        # Scores in whole examples often differ alike on three seeds, which must not end a study.
        step = np.fmin(*(_least_step(side) for side in self.compared(ours, theirs)))
        difference = difference.with_spread(np.nan_to_num(step) / np.sqrt(6))
        # Stopping seeks out the samples that have missed a long tail, where t errs most.
        return replace(difference, skewness=_skewness(ours - theirs, difference))

    def compared(self, ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
        """The values that enter the difference: if paired, those on seeds that both sides have."""
        lone = np.isnan(ours + theirs) & self.paired
        return np.where(lone, np.nan, ours), np.where(lone, np.nan, theirs)


def _welch(ours: Estimate, theirs: Estimate) -> Estimate:
    """`n` is the smaller side's, and `sd` that of `n` pairs with the same standard error."""
    n, variance = np.minimum(ours.n, theirs.n), ours.standard_error**2 + theirs.standard_error**2
    shares = sum(
        _ratio(side.standard_error**2, variance) ** 2 / side.degrees_of_freedom
        for side in (ours, theirs)
    )
    degrees = 1 / np.where(variance == 0, 1 / np.maximum(n - 1, 1), shares)
    return Estimate(n, ours.mean - theirs.mean, np.sqrt(variance * n), welch_degrees=degrees)


def _skewness(values: Floats, of: Estimate) -> Floats:
    """The adjusted Fisher-Pearson coefficient; 0 below three seeds."""
    standard = _ratio(values - of.mean[..., None], of.sd[..., None])
    factor = np.where(of.n > 2, of.n / np.maximum((of.n - 1) * (of.n - 2), 1), 0)
    return factor * np.nansum(standard * standard * standard, axis=-1)


def _least_step(scores: Floats) -> Floats:
    """The smallest gap between two different scores, which no rounding of them exceeds."""
    ordered = np.sort(scores, axis=-1)
    gaps = np.diff(ordered, axis=-1)
    real = gaps > _SINGLE_PRECISION * np.abs(ordered[..., 1:])
    return np.fmin.reduce(np.where(real, gaps, np.nan), axis=-1, initial=np.nan)


def sign_flip(differences: ArrayLike) -> Floats:
    """The two-sided p-value of the permutation test that flips each difference's sign.

    One product with cached signs. SciPy's `permutation_test`, which the tests compare it with,
    takes tens to hundreds of times as long, and a report makes this test for every metric.
    """
    differences = np.asarray(differences, dtype=float)
    present = ~np.isnan(differences)
    # A missing pair counts as zero, which no flip changes.
    filled = np.where(present, differences, 0.0)
    filled = filled[..., present.reshape(-1, present.shape[-1]).any(axis=0)]
    sums = np.abs(filled @ _sign_patterns(filled.shape[-1]))
    rounding = 1e-9 * np.abs(filled).sum(axis=-1, keepdims=True)
    as_extreme = (sums >= sums[..., :1] - rounding).mean(axis=-1)
    return np.where(present.any(axis=-1), as_extreme, np.nan)


def holm(p_values: ArrayLike) -> Floats:
    """Holm's adjusted p-values for the family along the last axis.

    A test that could not be made (NaN) still counts towards the family's size.
    """
    p_values = np.asarray(p_values, dtype=float)
    order = np.argsort(p_values, axis=-1)
    scaled = np.take_along_axis(p_values, order, -1) * np.arange(p_values.shape[-1], 0, -1)
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.maximum.accumulate(scaled, axis=-1).clip(max=1), -1)
    return adjusted


@lru_cache(maxsize=4)
def _sign_patterns(seeds: int) -> Floats:
    """Signs as [seed, pattern], the observed pattern first. Mirror images are left out."""
    if seeds <= EXACT_SEEDS:
        flips = np.arange(2 ** max(seeds - 1, 0)) >> np.arange(seeds)[:, None] & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(seeds, 2 ** (EXACT_SEEDS - 1)))
        flips[:, 0] = 0
    return 1.0 - 2.0 * flips


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((numerator == 0) & (denominator == 0), 0.0, numerator / denominator)
