"""Tests and intervals on paired differences."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from analysis.stats import ALPHA, Floats

EXACT_SEEDS = 15
"""Up to this many seeds, the permutation test tries every pattern of signs."""


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with Student's t inference. What needs two seeds is NaN below that."""

    n: NDArray[np.int64]
    mean: Floats
    sd: Floats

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
        return 2 * stdtr(self.n - 1, -np.abs(_ratio(self.mean, self.standard_error)))

    def p_above(self, limit: ArrayLike) -> Floats:
        """One-sided: small when the mean exceeds `limit`."""
        return stdtr(self.n - 1, -_ratio(self.mean - np.asarray(limit), self.standard_error))

    def rounded_to(self, step: ArrayLike) -> Estimate:
        """With no less spread than two roundings to `step` give, unless the mean is zero.

        Whole epochs often differ alike on a few seeds by luck, which would make t infinite.
        """
        least = np.where(self.mean == 0, 0, np.asarray(step) / np.sqrt(6))
        return replace(self, sd=np.maximum(self.sd, least))

    def interval(self, level: float = 1 - ALPHA) -> tuple[Floats, Floats]:
        half = stdtrit(self.n - 1, (1 + level) / 2) * self.standard_error
        return self.mean - half, self.mean + half


def mean_present(values: ArrayLike) -> Floats:
    """The mean of the values that are not NaN; NaN, without a warning, if there are none."""
    values = np.asarray(values, dtype=float)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1)


def estimate(values: ArrayLike) -> Estimate:
    """The mean of `values`. Given paired differences, this is the paired t-test."""
    values = np.asarray(values, dtype=float)
    n, mean = (~np.isnan(values)).sum(axis=-1), mean_present(values)
    with np.errstate(over="ignore"):
        squares = np.nansum((values - np.expand_dims(mean, -1)) ** 2, axis=-1)
    return Estimate(n, mean, np.sqrt(squares / np.where(n > 1, n - 1, np.nan)))


def sign_flip(differences: ArrayLike) -> Floats:
    """The two-sided p-value of the permutation test that flips each difference's sign."""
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
