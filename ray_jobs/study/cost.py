"""The one model of what a study still costs, for a dry run, a live run and `status`.

Each task and mode has a number of trials left and a number of seconds for one trial. Workers
share their sum.
"""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from analysis.store import Manifest, TrialKey

ByPair = Mapping[tuple[str, str], float]
"""By the names of a task and a mode."""


@dataclass(frozen=True)
class TrialsLeft:
    """Of one task and mode."""

    search: int
    fewest: int
    """Paired trials. With sequential seeds, those of the looks that are certain."""
    most: int


@dataclass(frozen=True)
class TimeLeft:
    least: float
    most: float
    untimed: tuple[str, ...]
    """The tasks that are left out, for want of a timing."""

    def __str__(self) -> str:
        ends = dict.fromkeys(str(timedelta(seconds=round(one))) for one in (self.least, self.most))
        return " to ".join(ends)


def trials_left(
    manifest: Manifest, search_seeds: Collection[int], ended: Collection[TrialKey]
) -> dict[tuple[str, str], TrialsLeft]:
    """`ended` holds search trials too, which go by their candidates' names."""
    searches = {entry.mode: entry for entry in manifest.searches}
    planned = {
        (task.name, mode.name): manifest.seeds_of(task.name, mode.name)
        for task in manifest.tasks
        for mode in manifest.modes
    }

    def unended(task: str, mode: str, seeds: Iterable[int]) -> int:
        return sum(TrialKey(task, mode, seed) not in ended for seed in seeds)

    def in_search(task: str, mode: str) -> int:
        entry = searches.get(mode)
        if entry is None or task in entry.winners or task not in (entry.tasks or [task]):
            return 0
        tried = entry.tried.get(task) or [one.name for one in entry.candidates]
        done = sum(TrialKey(task, one, s) in ended for one in tried for s in search_seeds)
        return max(len(tried), entry.budget or 0) * len(search_seeds) - done

    fewest = {pair: unended(*pair, seeds) for pair, seeds in planned.items()}
    # A comparison that others have passed by has stopped.
    frontier = min((len(planned[pair]) for pair in planned if fewest[pair]), default=None)
    return {
        pair: TrialsLeft(
            in_search(*pair),
            fewest[pair],
            unended(*pair, manifest.seeds) if frontier and len(seeds) >= frontier else 0,
        )
        for pair, seeds in planned.items()
    }


def trial_seconds(
    manifest: Manifest, ended: Mapping[TrialKey, Mapping[str, Any]]
) -> dict[tuple[str, str], float]:
    """From rows of `trials`: the mean of each mode's own, those of its search included."""
    finished = {key: row for key, row in ended.items() if row["status"] == "finished"}
    return _means(manifest, {key: row["wall_seconds"] for key, row in finished.items()})


def time_left(
    manifest: Manifest,
    left: Mapping[tuple[str, str], TrialsLeft],
    seconds: ByPair,
    workers: int,
    running: Mapping[TrialKey, tuple[int, float]],
) -> TimeLeft:
    """`running` gives the evaluations and the seconds that each trial under way has behind it.

    A mode without `seconds` goes by the pace of its running trials, or else by its task's mean.
    """
    budgets = {task.name: task.epochs for task in manifest.tasks}
    paces = {key: spent / n * budgets[key.task] for key, (n, spent) in running.items() if n}
    seconds = _means(manifest, paces) | dict(seconds)
    by_task: dict[str, list[float]] = defaultdict(list)
    for (task, _), one in seconds.items():
        by_task[task].append(one)
    usual = {task: statistics.fmean(own) for task, own in by_task.items()}
    each = {pair: seconds.get(pair, usual.get(pair[0], 0)) for pair in left}
    spent = sum(spent for _, spent in running.values())

    def shared(counts: Mapping[tuple[str, str], int]) -> float:
        total = max(sum(each[pair] * count for pair, count in counts.items()) - spent, 0)
        return total / max(min(workers, sum(counts.values())), 1)

    untimed = [t for (t, _), own in left.items() if t not in usual and (own.search or own.most)]
    return TimeLeft(
        shared({pair: own.search + own.fewest for pair, own in left.items()}),
        shared({pair: own.search + own.most for pair, own in left.items()}),
        tuple(dict.fromkeys(untimed)),
    )


def _means(manifest: Manifest, seconds: Mapping[TrialKey, float]) -> dict[tuple[str, str], float]:
    owners = {one.name: entry.mode for entry in manifest.searches for one in entry.candidates}
    found: dict[tuple[str, str], list[float]] = defaultdict(list)
    for key, one in seconds.items():
        found[key.task, owners.get(key.mode, key.mode)].append(one)
    return {pair: statistics.fmean(own) for pair, own in found.items()}


def span(fewest: int, most: int) -> str:
    return str(most) if fewest == most else f"{fewest} to {most}"
