"""Each mode on its own: its scores, what it cost, and its members' rewards."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.output.words import finite, listing
from analysis.report.tuning import TaskAndMode
from analysis.results import UNITS, Layout, TaskResults
from analysis.stats.arrival import paired_ratio
from analysis.stats.paired import estimate, mean_present

_MEMORY = ("optimizer_state_bytes", "peak_memory_bytes")


@dataclass(frozen=True)
class Score:
    """A final score's mean over `n` seeds, with its 95% t interval."""

    task: str
    mode: str
    split: str
    metric: str
    n: int
    mean: float | None
    sd: float | None
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True)
class Cost:
    """How a mode's trials ended, and the mean cost of those that have a result."""

    task: str
    mode: str
    finished: int
    diverged: int
    failed: int
    missing: int
    search_failed: bool
    """Its trials then never started, and count as `failed`."""
    device: str
    timed_alike: bool
    """Whether all its trials and the baseline's had one kind of machine to themselves."""
    epochs: float | None
    epoch_equivalents: float | None
    steps: float | None
    step_equivalents: float | None
    """Like `steps`, only for a task that is counted in them."""
    train_seconds: float | None
    wall_seconds: float | None
    seconds_per_epoch: float | None
    """Training seconds for each epoch-equivalent."""
    overhead: float | None
    """Seconds per epoch over the baseline's, minus one, with its 95% interval. Only trials that
    had the same kind of machine to themselves count."""
    overhead_low: float | None
    overhead_high: float | None
    optimizer_state_bytes: float | None
    peak_memory_bytes: float | None


@dataclass(frozen=True)
class Reward:
    """A roulette member's reward: the mean over `n` seeds of its mean in each."""

    task: str
    mode: str
    member: str
    n: int
    turns: int
    mean: float | None
    ci_low: float | None
    ci_high: float | None


def scores(results: TaskResults) -> Iterator[Score]:
    for (split, metric), values in results.scores.items():
        score = estimate(values)
        numbers = np.transpose([score.mean, score.sd, *score.interval()])
        for mode, n, row in zip(results.modes, score.n.tolist(), numbers, strict=True):
            yield Score(results.task.name, mode, split, metric, n, *map(finite, row))


def costs(
    results: TaskResults, baseline: str, stored: Layout, failed_searches: Collection[TaskAndMode]
) -> Iterator[Cost]:
    """`stored` holds the rows of the task's trials that have a result."""
    base, pace = results.modes.index(baseline), results.seconds_per_epoch
    alone, devices = results.comparable(pace, base), stored.texts("device", absent="")
    ratio = paired_ratio(alone, alone[base], results.sampling)
    finished, diverged, failed, missing = (
        results.count(status).tolist() for status in ("finished", "diverged", "failed", "missing")
    )
    numbers = {name: mean_present(results.totals[name]) for name in (*UNITS, "wall_seconds")}
    numbers |= {name: mean_present(stored.numbers(name)) for name in _MEMORY}
    numbers |= {
        "seconds_per_epoch": mean_present(pace),
        "overhead": ratio.value - 1,
        "overhead_low": ratio.low - 1,
        "overhead_high": ratio.high - 1,
    }
    for row, mode in enumerate(results.modes):
        fields = {name: finite(values[row]) for name, values in numbers.items()}
        yield Cost(
            results.task.name,
            mode,
            finished[row],
            diverged[row],
            failed[row],
            missing[row],
            search_failed=(results.task.name, mode) in failed_searches,
            device=listing(filter(None, devices[row])),
            timed_alike=len({*results.machines[[row, base]].ravel()} - {""}) == 1,
            **fields,
        )


def rewards(events: pd.DataFrame) -> Iterator[Reward]:
    """One seed's turns are not independent, so the interval is taken over seeds."""
    given = events[(events["kind"] == "reward") & np.isfinite(events["value"])]
    by_seed = given.groupby(["task", "mode", "member", "seed"])["value"]
    means, turns = by_seed.mean().unstack(), by_seed.size().unstack().sum(axis=1)
    reward = estimate(means.to_numpy(float))
    numbers = np.transpose([reward.mean, *reward.interval()])
    for (task, mode, member), n, taken, row in zip(
        means.index, reward.n.tolist(), turns, numbers, strict=True
    ):
        yield Reward(task, mode, member, n, int(taken), *map(finite, row))
