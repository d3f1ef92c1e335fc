"""The modes across all tasks: mean ranks and performance profiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.output.words import finite
from analysis.results import TaskResults
from analysis.stats import Floats, Mask
from analysis.stats.paired import mean_present
from analysis.stats.profiles import performance_profile, performance_ratios


@dataclass(frozen=True)
class Rank:
    """A mode's rank by test score within a task and seed, averaged so that tasks weigh alike."""

    mode: str
    mean_rank: float | None
    tasks: int
    n: int
    """The task-and-seed pairs in which it is ranked. Unpaired runs rank once a task, by mean."""
    failed: int
    """Its trials that ended without a score, which rank last."""


@dataclass(frozen=True)
class Profile:
    """The share of `problems` that a mode solves within each factor of the fastest mode's cost.

    A problem is a task's target, and its cost the median time to the first hit, scouts included.
    """

    mode: str
    problems: int
    factors: tuple[float, ...]
    shares: tuple[float, ...]


def mean_ranks(tasks: Sequence[TaskResults]) -> tuple[Rank, ...]:
    placed = [_ranks(results) for results in tasks]
    means = mean_present(np.transpose([mean_present(ranks) for ranks in placed]))
    counts = np.transpose([np.isfinite(ranks).sum(axis=1) for ranks in placed])
    failed = np.sum([results.lost.sum(axis=1) for results in tasks], axis=0)
    return tuple(
        Rank(mode, finite(mean), int((n > 0).sum()), int(n.sum()), int(lost))
        for mode, mean, n, lost in zip(tasks[0].modes, means, counts, failed, strict=True)
    )


def profiles(tasks: Sequence[TaskResults]) -> tuple[Profile, ...]:
    medians = [median for results in tasks for median in _median_costs(results)]
    if not medians:
        return ()
    ratios = performance_ratios(np.transpose(medians))
    factors = np.unique([1.0, *ratios[np.isfinite(ratios)]])
    return tuple(
        Profile(mode, len(medians), tuple(factors.tolist()), tuple(shares.tolist()))
        for mode, shares in zip(tasks[0].modes, performance_profile(ratios, factors), strict=True)
    )


def _ranks(results: TaskResults) -> Floats:
    """1 for the best, and ties share their mean rank."""
    merit = np.where(results.lost, -np.inf, results.sign * results.primary())
    merit = np.where(_entered(results), merit, np.nan)
    if not results.sampling.paired:
        merit = mean_present(merit)[:, None]
    return pd.DataFrame(merit).rank(ascending=False).to_numpy()


def _entered(results: TaskResults) -> Mask:
    """The trials that have ended; if paired, on the seeds where those of all modes have.

    A mode in which none has ended holds up no other.
    """
    ended = results.scored | results.lost
    if not results.sampling.paired:
        return ended
    return ended & ended[ended.any(axis=1)].all(axis=0)


def _median_costs(results: TaskResults) -> list[Floats]:
    """A failed trial never arrives."""
    entered = _entered(results)
    if not entered.any():
        return []
    arrivals = (results.arrival(target, results.clocks[1]) for target in results.task.targets)
    return [
        np.array(
            [
                np.median(times[taken]) if taken.any() else np.inf
                for times, taken in zip(
                    np.where(results.scored, arrival, np.inf), entered, strict=True
                )
            ]
        )
        for arrival in arrivals
    ]
