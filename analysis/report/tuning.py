"""What each search tried, chose and cost, and how much the learning rate mattered."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import JsonValue

from analysis.output.words import finite
from analysis.stats.paired import mean_present
from analysis.store import SearchEntry, SearchRange, TaskEntry
from analysis.study import KEY, Study, working_seconds

MISS = 3
"""Sensitivity is what it costs to miss the chosen learning rate by this factor."""

TaskAndMode = tuple[str, str]


def is_learning_rate(key: str) -> bool:
    return key.removeprefix("args.") in ("lr", "learning_rate")


@dataclass(frozen=True)
class SearchPoint:
    """One candidate that has been tried, with its mean validation score."""

    task: str
    mode: str
    candidate: str
    values: dict[str, JsonValue]
    val_score: float | None
    diverged: bool
    failed: bool
    winner: bool
    trials_so_far: int
    """The search's trials up to and including this candidate's."""
    best_so_far: float | None
    """The best `val_score` by then, of candidates that neither diverged nor failed."""

    @property
    def learning_rate(self) -> float | None:
        value = next((self.values[key] for key in self.values if is_learning_rate(key)), None)
        return value if isinstance(value, int | float) and value > 0 else None

    @property
    def other_values(self) -> dict[str, JsonValue]:
        return {key: value for key, value in self.values.items() if not is_learning_rate(key)}


@dataclass(frozen=True)
class SearchOutcome:
    """One mode's search on one task. The costs are totals over its trials."""

    task: str
    mode: str
    status: Literal["finished", "failed", "unfinished"]
    candidates: int
    trials: int
    diverged: int
    failed: int
    epoch_equivalents: float
    train_seconds: float
    chosen: dict[str, JsonValue] | None
    """None unless the search has finished."""
    val_score: float | None
    at_edge: tuple[str, ...]
    """The settings whose best value may lie beyond what was tried."""
    sensitivity: float | None
    """The validation score lost at MISS times, or a MISSth of, the chosen learning rate."""


class _SearchTrial(NamedTuple):
    status: str
    score: float
    epoch_equivalents: float
    train_seconds: float


def searches(study: Study) -> Iterator[tuple[SearchOutcome, list[SearchPoint]]]:
    """Each task's searches, with their candidates in the order in which they were tried."""
    search = study.search if study.manifest.searches else None
    ended = _ended(search) if search else {}
    planned: dict[tuple[str, str], int] = defaultdict(int)
    for key in search.manifest.trials() if search else ():
        planned[key.task, key.mode] += 1
    for task in study.manifest.tasks:
        for entry in study.manifest.searches:
            if entry.tasks is None or task.name in entry.tasks:
                everyone = [candidate.name for candidate in entry.candidates]
                keys = [(task.name, name) for name in entry.tried.get(task.name, everyone)]
                trials = {key[1]: ended[key] for key in keys if key in ended}
                points = list(_points(task, entry, trials))
                rows = [row for own in trials.values() for row in own]
                yield _outcome(task, entry, points, rows, [planned[key] for key in keys]), points


def _ended(search: Study) -> dict[tuple[str, str], list[_SearchTrial]]:
    """The search trials that have ended, by task and candidate."""
    scores = search.metrics
    primary = scores["task"].map({task.name: task.metric for task in search.manifest.tasks})
    scores = scores[(scores["split"] == "val") & (scores["metric"] == primary)]
    trials = search.trials.merge(scores, on=KEY, how="left")
    trials["train_seconds"] = working_seconds(trials)
    columns = ["task", "mode", "status", "value", "epoch_equivalents", "train_seconds"]
    ended = defaultdict(list)
    for task, candidate, *row in trials[columns].itertuples(index=False):
        ended[task, candidate].append(_SearchTrial(*row))
    return dict(ended)


def _points(
    task: TaskEntry, entry: SearchEntry, trials: dict[str, list[_SearchTrial]]
) -> Iterator[SearchPoint]:
    values = {candidate.name: candidate.values for candidate in entry.candidates}
    better = max if task.direction == "max" else min
    spent, best = 0, None
    for name, rows in trials.items():
        statuses = {row.status for row in rows}
        score = finite(mean_present([row.score for row in rows]))
        spent += len(rows)
        if score is not None and statuses == {"finished"}:
            best = score if best is None else better(best, score)
        yield SearchPoint(
            *(task.name, entry.mode, name, values[name], score),
            diverged="diverged" in statuses,
            failed="failed" in statuses,
            winner=name == entry.winners.get(task.name),
            trials_so_far=spent,
            best_so_far=best,
        )


def _outcome(
    task: TaskEntry,
    entry: SearchEntry,
    points: list[SearchPoint],
    trials: list[_SearchTrial],
    planned: list[int],
) -> SearchOutcome:
    winner = next((point for point in points if point.winner), None)
    chosen = [one.values for one in entry.candidates if one.name == entry.winners.get(task.name)]
    failed = sum(row.status == "failed" for row in trials)
    gave_up = failed and len(trials) >= sum(planned)
    return SearchOutcome(
        task=task.name,
        mode=entry.mode,
        status="finished" if chosen else "failed" if gave_up else "unfinished",
        candidates=sum(map(bool, planned)),
        trials=len(trials),
        diverged=sum(row.status == "diverged" for row in trials),
        failed=failed,
        epoch_equivalents=float(np.nansum([row.epoch_equivalents for row in trials])),
        train_seconds=float(np.nansum([row.train_seconds for row in trials])),
        chosen=chosen[0] if chosen else None,
        val_score=winner.val_score if winner else None,
        at_edge=_edges(entry, winner, points) if winner else (),
        sensitivity=_sensitivity(task, winner, points) if winner else None,
    )


def _sensitivity(task: TaskEntry, winner: SearchPoint, points: list[SearchPoint]) -> float | None:
    """Interpolated between candidates, and averaged over the sides that the search reached.

    Only candidates that differ from the winner in nothing but the learning rate count.
    """
    if winner.learning_rate is None or winner.val_score is None:
        return None
    line = sorted(
        (math.log(point.learning_rate / winner.learning_rate), point.val_score)
        for point in points
        if point.learning_rate is not None
        and point.val_score is not None
        and point.other_values == winner.other_values
    )
    offsets, scores = np.transpose(line)
    # A hair short of the factor, so that rounding cannot leave out a candidate right on it.
    sides = np.array([-1, 1]) * math.log(MISS) * (1 - 1e-9)
    missed = mean_present(np.interp(sides, offsets, scores, left=np.nan, right=np.nan))
    return finite((winner.val_score - missed) * (1 if task.direction == "max" else -1))


def _edges(entry: SearchEntry, winner: SearchPoint, points: list[SearchPoint]) -> tuple[str, ...]:
    return tuple(
        name
        for name, span in entry.ranges.items()
        if _at_edge(winner.values.get(name), [one.values.get(name) for one in points], span)
    )


def _at_edge(value: Any, tried: Sequence[Any], span: SearchRange) -> bool:
    """Whether nothing beyond `value` was tried, on one side or the other."""
    values: Sequence[Any] = span.values if span.kind == "choice" else tried
    if any(type(one) not in (int, float) for one in values):
        return False
    # Of two choices one must win, which says nothing about what lies beyond.
    enough = span.kind != "choice" or len(set(values)) > 2
    return enough and value in (min(values), max(values))
