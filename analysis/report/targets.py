"""Time to each target, and speed-ups over the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from analysis.output.words import finite
from analysis.report.comparisons import against
from analysis.results import UNITS, Clock, TaskResults
from analysis.stats import Floats
from analysis.stats.arrival import Window, speedup
from analysis.stats.paired import mean_present

Bound = Literal["exact", "lower", "upper", "capped", "unknown"]


@dataclass(frozen=True)
class TimeToTarget:
    """How soon the `n` trials that have a result met a validation score.

    `mean_*` is the first hit, over the trials that `reached` it. `held_*` is the point from which
    it is held, over those that `held` it. `restricted_*` is over all, a miss costing the budget.
    Only a task that is counted in steps has the times in steps, and its epochs are evaluations.
    """

    task: str
    mode: str
    target: float
    n: int
    reached: int
    held: int
    mean_epochs: float | None
    mean_epoch_equivalents: float | None
    mean_steps: float | None
    mean_step_equivalents: float | None
    mean_train_seconds: float | None
    held_epochs: float | None
    held_epoch_equivalents: float | None
    held_steps: float | None
    held_step_equivalents: float | None
    held_train_seconds: float | None
    restricted_epochs: float | None
    restricted_epoch_equivalents: float | None
    restricted_steps: float | None
    restricted_step_equivalents: float | None
    restricted_train_seconds: float | None


@dataclass(frozen=True)
class Speedup:
    """The geometric mean, over `n` seeds, of the baseline's restricted time over the mode's."""

    task: str
    mode: str
    baseline: str
    target: float
    clock: Clock
    n: int
    bound: Bound
    """exact: all arrived. lower: only the baseline ever missed. upper: only the mode ever missed.
    capped: both did, so it is no bound. unknown: no trial arrived, or none was timed alike."""
    speedup: float | None
    ci_low: float | None
    ci_high: float | None
    """The interval allows for the time between evaluations. With only `ci_low`, it has no end."""


def times_to_target(results: TaskResults) -> Iterator[TimeToTarget]:
    times = {"mean": results.arrival, "held": results.hold, "restricted": results.restricted}
    for target in results.task.targets:
        means = {
            f"{kind}_{clock}": _mean_of_arrivals(time(target, clock))
            for (kind, time), clock in product(times.items(), UNITS)
        }
        n = results.scored.sum(axis=1)
        reached = np.isfinite(results.arrival(target)).sum(axis=1)
        held = np.isfinite(results.hold(target)).sum(axis=1)
        for row, mode in enumerate(results.modes):
            yield TimeToTarget(
                results.task.name,
                mode,
                target,
                int(n[row]),
                int(reached[row]),
                int(held[row]),
                **{name: finite(values[row]) for name, values in means.items()},
            )


def speedups(results: TaskResults, baseline: str) -> Iterator[Speedup]:
    """On the task's own clocks. Seconds are compared only on one kind of machine."""
    base = results.modes.index(baseline)
    for target, clock in product(results.task.targets, results.clocks):
        window = results.window(target, clock)
        times = (window.earliest, window.seen)
        if clock == "train_seconds":
            times = (results.comparable(times[0], base), results.comparable(times[1], base))
        ratio = speedup(Window(times[0][base], times[1][base]), Window(*times), results.sampling)
        arrival = np.where(np.isnan(times[1]), np.nan, results.arrival(target))
        for mode, _ in against(results, baseline):
            bound = _bound(*results.sampling.compared(arrival[mode], arrival[base]))
            value, low, high = (
                None if bound == "unknown" else finite(values[mode])
                for values in (ratio.value, ratio.low, ratio.high)
            )
            yield Speedup(
                *(results.task.name, results.modes[mode], baseline, target, clock),
                *(int(ratio.n[mode]), bound, value, low, high),
            )


def _mean_of_arrivals(times: Floats) -> Floats:
    return mean_present(np.where(np.isinf(times), np.nan, times))


def _bound(ours: Floats, theirs: Floats) -> Bound:
    we_missed, they_missed = (np.isinf(side[~np.isnan(side)]) for side in (ours, theirs))
    if we_missed.all() and they_missed.all():
        return "unknown"
    if we_missed.any():
        return "capped" if they_missed.any() else "upper"
    return "lower" if they_missed.any() else "exact"
