"""What each search tried, chose and cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import JsonValue

from analysis.output.words import finite
from analysis.store import Candidate, SearchEntry, SearchRange, TaskEntry
from analysis.study import KEY, Study

_EDGE = 0.1
"""The share of a range, at either end, that counts as its edge."""


@dataclass(frozen=True)
class SearchPoint:
    """One candidate that has been tried, with its mean validation score."""

    task: str
    mode: str
    candidate: str
    values: dict[str, JsonValue]
    val_score: float | None
    diverged: bool
    winner: bool


@dataclass(frozen=True)
class Tuning:
    """One mode's search on one task. The costs are totals over its trials."""

    task: str
    mode: str
    candidates: int
    trials: int
    diverged: int
    failed: int
    epoch_equivalents: float
    train_seconds: float
    chosen: dict[str, JsonValue] | None
    """None until the search has ended."""
    val_score: float | None
    at_edge: tuple[str, ...]
    """The settings whose best value may lie beyond what was tried."""


def tunings(study: Study) -> Iterator[tuple[Tuning, list[SearchPoint]]]:
    for task in study.manifest.tasks if study.manifest.searches else ():
        trials = _search_trials(study.search, task)
        for entry in study.manifest.searches:
            names = [candidate.name for candidate in entry.candidates]
            own = trials[trials["mode"].isin(names)]
            points = list(_points(task.name, entry, own))
            yield _tuning(task.name, entry, own, points), points


def _search_trials(search: Study | None, task: TaskEntry) -> pd.DataFrame:
    """The task's search trials, each with its validation score as `value`."""
    if search is None:
        return pd.DataFrame(columns=[*KEY, "status", "epoch_equivalents", "train_seconds", "value"])
    trials, metrics = search.trials, search.metrics
    scores = metrics[(metrics["split"] == "val") & (metrics["metric"] == task.metric)]
    return trials[trials["task"] == task.name].merge(scores, on=KEY, how="left")


def _points(task: str, entry: SearchEntry, trials: pd.DataFrame) -> Iterator[SearchPoint]:
    scores = trials.groupby("mode")["value"].mean()
    diverged = set(trials["mode"][trials["status"] == "diverged"])
    for candidate in entry.candidates:
        if (name := candidate.name) in scores:
            yield SearchPoint(
                *(task, entry.mode, name, candidate.values, finite(scores[name])),
                diverged=name in diverged,
                winner=name == entry.winners.get(task),
            )


def _tuning(
    task: str, entry: SearchEntry, trials: pd.DataFrame, points: list[SearchPoint]
) -> Tuning:
    winner = next((one for one in entry.candidates if one.name == entry.winners.get(task)), None)
    return Tuning(
        task=task,
        mode=entry.mode,
        candidates=len(entry.candidates),
        trials=len(trials),
        diverged=int((trials["status"] == "diverged").sum()),
        failed=int((trials["status"] == "failed").sum()),
        epoch_equivalents=float(trials["epoch_equivalents"].sum()),
        train_seconds=float(trials["train_seconds"].sum()),
        chosen=winner.values if winner else None,
        val_score=next((point.val_score for point in points if point.winner), None),
        at_edge=_edges(entry, winner) if winner else (),
    )


def _edges(entry: SearchEntry, winner: Candidate) -> tuple[str, ...]:
    return tuple(
        name
        for name, span in entry.ranges.items()
        if _at_edge(
            winner.values.get(name), [one.values.get(name) for one in entry.candidates], span
        )
    )


def _at_edge(value: Any, tried: Sequence[Any], span: SearchRange) -> bool:
    """Whether `value` is in the outer tenth of its range, or nothing beyond it was tried."""
    bounds: Sequence[Any] = span.values
    if any(type(one) not in (int, float) for one in (*bounds, *tried)):
        return False
    if span.kind == "choice":
        # Of two choices one must win, which says nothing about what lies beyond.
        return len(set(bounds)) > 2 and value in (min(bounds), max(bounds))
    low, high, at = (np.log if span.kind == "loguniform" else np.array)([*bounds, value])
    outermost = len(set(tried)) > 2 and value in (min(tried), max(tried))
    return outermost or bool(min(at - low, high - at) < _EDGE * (high - low))
