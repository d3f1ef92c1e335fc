"""A report's records, sorted by task."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from analysis.report.build import Report
from analysis.report.comparisons import Comparison, decimals_of
from analysis.report.series import TaskSeries
from analysis.results import Clock
from analysis.store import TaskEntry

_BY_TASK = (
    *("verdicts", "comparisons", "scores", "time_to_target", "speedups", "costs", "rewards"),
    *("hindsight", "scouts", "tuning", "search_points"),
)


@dataclass(frozen=True)
class Section:
    task: TaskEntry
    report: Report
    """The report with only this task's records."""

    @property
    def series(self) -> TaskSeries:
        return self.report.series[self.task.name]

    @cached_property
    def decimals(self) -> int:
        """The decimals in which to show the primary metric."""
        return decimals_of(self.primary())

    @property
    def clock(self) -> Clock:
        """Epochs, unless they would hide the cost of discarded scouts."""
        scouts = any(mode.candidates for mode in self.report.manifest.modes)
        return "epoch_equivalents" if scouts else "epochs"

    def primary(self, split: str = "test") -> list[Comparison]:
        wanted = (split, self.task.metric)
        return [row for row in self.report.comparisons if (row.split, row.metric) == wanted]


def sections(report: Report) -> list[Section]:
    rows: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for name in _BY_TASK:
        for row in getattr(report, name):
            rows[row.task, name].append(row)

    def narrowed(task: str) -> Report:
        fields: dict[str, Any] = {name: tuple(rows[task, name]) for name in _BY_TASK}
        return replace(report, **fields)

    return [Section(task, narrowed(task.name)) for task in report.manifest.tasks]
