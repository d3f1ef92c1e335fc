"""A report's records, sorted by task."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from analysis.output.words import decimals_for, metric_on
from analysis.report.build import Report
from analysis.report.comparisons import Comparison, decimals_of
from analysis.report.leaders import Leader
from analysis.report.series import TaskSeries
from analysis.report.summaries import Score
from analysis.results import UNITS, Clock
from analysis.store import TaskEntry

_BY_TASK = (
    *("leaders", "verdicts", "comparisons", "scores", "time_to_target", "speedups", "catch_ups"),
    *("costs", "rewards", "hindsight", "scouts", "tuning", "search_points", "settings"),
)


@dataclass(frozen=True)
class Section:
    task: TaskEntry
    report: Report
    """The report with only this task's records."""

    @property
    def series(self) -> TaskSeries:
        return self.report.series[self.task.name]

    @property
    def leader(self) -> Leader:
        return self.report.leaders[0]

    @property
    def leading(self) -> list[str]:
        """The best mode, and those that cannot be told from it."""
        return (
            [] if self.leader.mode is None else [self.leader.mode, *self.leader.indistinguishable]
        )

    @cached_property
    def ranking(self) -> list[Score]:
        """Every mode's primary test score, best first. Modes that lack trials come last."""
        wanted = ("test", self.task.metric)
        found = {row.mode: row for row in self.report.scores if (row.split, row.metric) == wanted}
        rows = [
            found.get(mode.name)
            or Score(self.task.name, mode.name, *wanted, 0, None, None, None, None)
            for mode in self.report.manifest.modes
        ]
        sign = 1 if self.task.direction == "max" else -1
        return sorted(
            rows,
            key=lambda row: (
                row.mean is None,
                row.mode != self.leader.mode,
                row.mode in self.leader.incomplete,
                -sign * (row.mean or 0),
            ),
        )

    @cached_property
    def decimals(self) -> int:
        """The decimals in which to show the primary metric."""
        if any(row.n for row in self.primary()):
            return decimals_of(self.primary())
        return decimals_for(row.mean for row in self.ranking)

    @property
    def has_scouts(self) -> bool:
        return self.clock.endswith("equivalents")

    @property
    def clock(self) -> Clock:
        return self.series.clock

    @property
    def unit(self) -> str:
        return UNITS[self.clock]

    @property
    def timed_alike(self) -> bool:
        """Whether the seconds of all its modes can be set side by side."""
        return all(row.timed_alike for row in self.report.costs if row.train_seconds)

    def metric(self, split: str = "test") -> str:
        """The primary metric, as a sentence names it."""
        return metric_on(split, self.task.metric)

    def in_units(self, epochs: float | None) -> float | None:
        """For a task counted in steps, the store's epoch is the interval between evaluations."""
        return None if epochs is None else epochs * (self.task.eval_every or 1)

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
