"""Time to a target, where a run that misses it is censored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.stats import Floats, Mask
from analysis.stats.paired import Sampling


def first_hit(meets: Mask) -> NDArray[np.int64]:
    """The first evaluation, from 1, that meets the target; 0 if none. They are the last axis."""
    return np.where(meets.any(axis=-1), meets.argmax(axis=-1) + 1, 0)


def held_from(meets: Mask, lengths: ArrayLike) -> NDArray[np.int64]:
    """The evaluation from which a run of `lengths` never falls back; 0 if it ends short."""
    epochs, lengths = np.arange(1, meets.shape[-1] + 1), np.asarray(lengths)
    last_miss = np.where(~meets & (epochs <= lengths[..., None]), epochs, 0).max(axis=-1)
    return np.where(last_miss < lengths, last_miss + 1, 0)


def time_at(epochs: NDArray[np.int64], clock: Floats) -> Floats:
    """The cumulative `clock` at the evaluations `epochs`; infinite for 0, which means never."""
    reading = np.take_along_axis(clock, epochs[..., None] - 1, -1)[..., 0]
    return np.where(epochs > 0, reading, np.inf)


@dataclass(frozen=True)
class Ratio:
    """A ratio of geometric means, with its 95% t interval on the logarithms."""

    n: NDArray[np.int64]
    value: Floats
    low: Floats
    high: Floats


def log_ratios(numerators: ArrayLike, denominators: ArrayLike) -> Floats:
    """Each pair's log ratio; NaN unless both numbers are positive and finite."""
    return _logs(numerators) - _logs(denominators)


def paired_ratio(
    numerators: ArrayLike, denominators: ArrayLike, sampling: Sampling | None = None
) -> Ratio:
    """The ratio over pairs of seeds, or as `sampling` says."""
    logs = (sampling or Sampling()).difference(_logs(numerators), _logs(denominators))
    low, high = logs.interval()
    return Ratio(logs.n, np.exp(logs.mean), np.exp(low), np.exp(high))


@dataclass(frozen=True)
class Window:
    """A target was `seen` to be met at an evaluation, and may have been met from `earliest` on."""

    earliest: Floats
    seen: Floats


def speedup(baseline: Window, mode: Window, sampling: Sampling) -> Ratio:
    """The baseline's time over the mode's, with an interval that holds wherever in their windows
    the targets were met. It is open at one end if a window starts at zero.

    Seeds that all arrive at the same evaluation share their rounding, so it does not average out.
    """
    seen = paired_ratio(baseline.seen, mode.seen, sampling)
    low = np.fmin(seen.low, paired_ratio(baseline.earliest, mode.seen, sampling).low)
    high = np.fmax(seen.high, paired_ratio(baseline.seen, mode.earliest, sampling).high)
    theirs, ours = sampling.compared(baseline.earliest, mode.earliest)
    low = np.where((theirs == 0).any(axis=-1) & ~np.isnan(low), 0, low)
    high = np.where((ours == 0).any(axis=-1), np.inf, high)
    return Ratio(seen.n, seen.value, low, high)


def _logs(values: ArrayLike) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.asarray(values, float))
    return np.where(np.isfinite(logs), logs, np.nan)
