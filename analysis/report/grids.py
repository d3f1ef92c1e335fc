"""The test score along each axis of the grids that tasks and modes were expanded from."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import JsonValue

from analysis.output.words import finite
from analysis.results import TaskResults
from analysis.stats import Floats
from analysis.stats.paired import estimate, mean_present
from analysis.store import GridCell, ModeEntry, TaskEntry


@dataclass(frozen=True)
class GridScore:
    """The mean test score at one `value` of an `axis`, over `n` seeds, with its 95% t interval.

    `task` and `mode` are the suite's entries, before their grids were expanded. A mode's other
    axes are settings, so they take their best cell by validation. A task's are different problems,
    so they are averaged.
    """

    task: str
    mode: str
    metric: str
    axis: str
    value: JsonValue
    n: int
    mean: float | None
    ci_low: float | None
    ci_high: float | None


Cells = dict[int, dict[str, JsonValue]]
"""The values of a grid's cells, by their index among the study's tasks or modes."""


def grid_scores(tasks: Sequence[TaskResults], modes: Sequence[ModeEntry]) -> Iterator[GridScore]:
    mode_grids = _grids(modes)
    for task, task_cells in _grids([results.task for results in tasks]).items():
        metric = tasks[next(iter(task_cells))].task.metric
        for mode, mode_cells in mode_grids.items():
            slices = [(axis, value, at, [*mode_cells]) for axis, value, at in _slices(task_cells)]
            slices += [(axis, value, [*task_cells], at) for axis, value, at in _slices(mode_cells)]
            for axis, value, task_rows, mode_rows in slices:
                # A seed counts only if every task has it, so that no mean is of the easier cells.
                score = estimate(np.mean([_best(tasks[row], mode_rows) for row in task_rows], 0))
                numbers = map(finite, (score.mean, *score.interval()))
                yield GridScore(task, mode, metric, axis, value, int(score.n), *numbers)


def family(entry: TaskEntry | ModeEntry) -> str:
    """The name of the suite's entry that gave `entry`."""
    return entry.grid.of if entry.grid else entry.name


def _grids(entries: Sequence[TaskEntry | ModeEntry]) -> dict[str, Cells]:
    grids: dict[str, Cells] = defaultdict(dict)
    for index, entry in enumerate(entries):
        cell = entry.grid or GridCell(of=entry.name, values={})
        grids[cell.of][index] = cell.values
    return grids


def _slices(cells: Cells) -> Iterator[tuple[str, Any, list[int]]]:
    """Each value of each axis, with the cells that have it."""
    for axis in next(iter(cells.values())):
        rows = defaultdict(list)
        for index, values in cells.items():
            rows[json.dumps(values.get(axis))].append(index)
        yield from ((axis, json.loads(value), indices) for value, indices in rows.items())


def _best(results: TaskResults, modes: list[int]) -> Floats:
    """The test scores of that one of `modes` which has the best mean validation score."""
    merit = results.sign * mean_present(results.primary("val")[modes])
    scores: Floats = results.primary()[modes[np.where(np.isnan(merit), -np.inf, merit).argmax()]]
    return scores
