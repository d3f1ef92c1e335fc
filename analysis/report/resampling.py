"""Whether resampling pays: against trying every candidate alone, and against longer scouts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.output.words import finite
from analysis.report.comparisons import Comparison, Pair, compare, corrected
from analysis.results import TaskResults
from analysis.stats.paired import mean_present
from analysis.store import ModeEntry


@dataclass(frozen=True)
class Tradeoff(Comparison):
    """A comparison of test scores, beside the mean epoch-equivalents that each side spent."""

    cost: float | None
    baseline_cost: float | None
    cost_share: float | None
    baseline_modes: int
    """How many modes `baseline_cost` adds up."""


def against_hindsight(
    tasks: Sequence[TaskResults], modes: Sequence[ModeEntry]
) -> tuple[Tradeoff, ...]:
    """Each resampling mode against its candidate with the best mean test score.

    The baseline's cost is that of the full search: every candidate that ran as a fixed mode.
    """
    return _family([row for results in tasks for row in _hindsight(results, modes)])


def against_longest_scouts(
    tasks: Sequence[TaskResults], modes: Sequence[ModeEntry]
) -> tuple[Tradeoff, ...]:
    """Each resampling mode against the one with the same candidates and policy that scouts most."""
    pairs = list(_scout_pairs(modes))
    return _family([_tradeoff(results, pair, [pair[1]]) for results in tasks for pair in pairs])


def _hindsight(results: TaskResults, modes: Sequence[ModeEntry]) -> Iterator[Tradeoff]:
    merit = results.sign * mean_present(results.primary())
    for row, mode in enumerate(modes):
        alone = [
            index
            for index, other in enumerate(modes)
            if other.kind == "fixed" and other.name in mode.candidates and np.isfinite(merit[index])
        ]
        if alone and mode.kind in ("resampling", "one-shot"):
            yield _tradeoff(results, (row, alone[merit[alone].argmax()]), alone)


def _scout_pairs(modes: Sequence[ModeEntry]) -> Iterator[Pair]:
    scouting = {row: mode for row, mode in enumerate(modes) if mode.kind == "resampling"}
    for row, mode in scouting.items():
        lengths = {
            index: other.scout_epochs or 0
            for index, other in scouting.items()
            if other.keeps_state == mode.keeps_state and {*other.candidates} == {*mode.candidates}
        }
        longest = max(lengths, key=lengths.__getitem__)
        if lengths[longest] > lengths[row]:
            yield row, longest


def _tradeoff(results: TaskResults, pair: Pair, paid_for: list[int]) -> Tradeoff:
    [comparison] = compare(results, [pair], "test", results.task.metric)
    spent = mean_present(results.totals["epoch_equivalents"])
    cost, baseline_cost = spent[pair[0]], spent[paid_for].sum()
    return Tradeoff(
        **vars(comparison),
        cost=finite(cost),
        baseline_cost=finite(baseline_cost),
        cost_share=finite(cost / baseline_cost) if baseline_cost else None,
        baseline_modes=len(paid_for),
    )


def _family(rows: list[Tradeoff]) -> tuple[Tradeoff, ...]:
    return corrected(rows, [None] * len(rows))
