"""Speed-ups from a grid over the budget, which compare finished runs only."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from pydantic import JsonValue

from analysis.output.words import finite
from analysis.results import TaskResults
from analysis.stats.matching import Match, matching_budgets

Unit = Literal["steps", "epochs"]
_UNITS: tuple[Unit, ...] = ("steps", "epochs")


@dataclass(frozen=True)
class BudgetSpeedup:
    """The budget that the baseline needs to match a mode's final test score, over the mode's."""

    task: str
    """The cell of the grid in which the mode ran."""
    grid: str
    """The suite's task that has the grid."""
    mode: str
    baseline: str
    unit: Unit
    budget: int
    n: int
    bound: Literal["exact", "lower", "upper", "unknown"]
    """lower: even the baseline's largest budget falls short. upper: even its smallest is ahead.
    unknown: a trial failed or has not ended, and there is no number."""
    baseline_budget: float | None = None
    speedup: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    """An end of the 95% interval is None where it lies beyond the budgets that were run."""


def budget_speedups(tasks: Sequence[TaskResults], baseline: str) -> tuple[BudgetSpeedup, ...]:
    """One for each other mode in each cell that has neighbours along the budget."""
    sweeps: dict[tuple[str, Unit, str], dict[int, TaskResults]] = defaultdict(dict)
    for results in tasks:
        cell = results.task.grid
        for unit in _UNITS:
            if cell and unit in cell.values:
                others: JsonValue = {**cell.values, unit: None}
                sweep = sweeps[cell.of, unit, json.dumps(others, sort_keys=True)]
                sweep[cast(int, cell.values[unit])] = results
    return tuple(
        row
        for (grid, unit, _), cells in sweeps.items()
        if len(cells) > 1
        for row in _sweep(grid, unit, dict(sorted(cells.items())), baseline)
    )


def _sweep(
    grid: str, unit: Unit, cells: dict[int, TaskResults], baseline: str
) -> Iterator[BudgetSpeedup]:
    first = next(iter(cells.values()))
    base = first.modes.index(baseline)
    # [budget, mode, seed]. The survivors of a mode with a gap would flatter it.
    scores = np.array([results.sign * results.primary() for results in cells.values()])
    gaps = (np.isnan(scores) & [results.planned for results in cells.values()]).any(axis=-1)
    scores[gaps] = np.nan
    usable = ~gaps[:, base]
    budgets = np.array(list(cells), dtype=float)[usable]
    for row, mode in enumerate(first.modes):
        if row == base:
            continue
        matches = [Match(0, np.nan, np.nan, np.nan)] * len(cells)
        if len(budgets) > 1:
            matches = matching_budgets(
                budgets, scores[usable, base], scores[:, row], first.sampling
            )
        for (budget, results), match in zip(cells.items(), matches, strict=True):
            names = (results.task.name, grid, mode, baseline, unit, budget, match.n)
            if np.isnan(match.budget):
                yield BudgetSpeedup(*names, "unknown")
                continue
            needed = float(np.clip(match.budget, budgets[0], budgets[-1]))
            # Beyond the grid, all that is known of the interval's near end is the grid's edge.
            low, high = min(match.low, budgets[-1]), max(match.high, budgets[0])
            yield BudgetSpeedup(
                *names,
                "lower" if np.isinf(match.budget) else "exact" if match.budget else "upper",
                baseline_budget=needed,
                speedup=needed / budget,
                ci_low=finite(low / budget) or None,
                ci_high=finite(high / budget),
            )
