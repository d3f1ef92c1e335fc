"""The modes across all tasks: mean ranks and performance profiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.output.words import finite
from analysis.results import TaskResults
from analysis.stats import Floats
from analysis.stats.paired import mean_present
from analysis.stats.ranking import performance_profile, performance_ratios, ranks


@dataclass(frozen=True)
class Rank:
    """A mode's rank by test score within a task and seed, averaged so that tasks weigh alike."""

    mode: str
    mean_rank: float | None
    tasks: int
    n: int
    """The task-and-seed pairs in which every mode has a score."""


@dataclass(frozen=True)
class Profile:
    """The share of `problems` that a mode solves within each factor of the fastest mode's cost.

    A problem is a task's target, and its cost the median epoch-equivalents to the first hit.
    """

    mode: str
    problems: int
    factors: tuple[float, ...]
    shares: tuple[float, ...]


def mean_ranks(tasks: Sequence[TaskResults]) -> tuple[Rank, ...]:
    placed = np.stack([ranks(results.sign * results.primary()) for results in tasks], axis=1)
    ranked = ~np.isnan(placed[0])
    means = mean_present(mean_present(placed))
    return tuple(
        Rank(mode, finite(mean), int(ranked.any(axis=1).sum()), int(ranked.sum()))
        for mode, mean in zip(tasks[0].modes, means, strict=True)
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


def _median_costs(results: TaskResults) -> list[Floats]:
    shared = results.scored.all(axis=0)
    return [
        np.median(results.arrival(target, "epoch_equivalents")[:, shared], axis=1)
        for target in results.task.targets
        if shared.any()
    ]
