"""Time to a target, where a run that misses it is censored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.stats import Floats, Mask
from analysis.stats.paired import estimate


def first_hit(meets: Mask) -> NDArray[np.int64]:
    """The first epoch, from 1, that meets the target; 0 if none. Epochs are the last axis."""
    return np.where(meets.any(axis=-1), meets.argmax(axis=-1) + 1, 0)


def held_from(meets: Mask, lengths: ArrayLike) -> NDArray[np.int64]:
    """The epoch from which a run of `lengths` epochs never falls back; 0 if it ends short."""
    epochs, lengths = np.arange(1, meets.shape[-1] + 1), np.asarray(lengths)
    last_miss = np.where(~meets & (epochs <= lengths[..., None]), epochs, 0).max(axis=-1)
    return np.where(last_miss < lengths, last_miss + 1, 0)


def time_at(epochs: NDArray[np.int64], clock: Floats) -> Floats:
    """The cumulative `clock` at the end of `epochs`; infinite for epoch 0, which means never."""
    reading = np.take_along_axis(clock, epochs[..., None] - 1, -1)[..., 0]
    return np.where(epochs > 0, reading, np.inf)


@dataclass(frozen=True)
class Ratio:
    """A geometric mean of paired ratios, with its 95% t interval on the logarithms."""

    n: NDArray[np.int64]
    value: Floats
    low: Floats
    high: Floats


def log_ratios(numerators: ArrayLike, denominators: ArrayLike) -> Floats:
    """Each pair's log ratio; NaN unless both numbers are positive and finite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.asarray(numerators, float)) - np.log(np.asarray(denominators, float))
    return np.where(np.isfinite(logs), logs, np.nan)


def paired_ratio(numerators: ArrayLike, denominators: ArrayLike) -> Ratio:
    """With a baseline's times over a mode's, this is the mode's speed-up."""
    logs = estimate(log_ratios(numerators, denominators))
    low, high = logs.interval()
    return Ratio(logs.n, np.exp(logs.mean), np.exp(low), np.exp(high))
