"""The report's figures, as SVG."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from analysis.output.chart import Chart, chart_style
from analysis.report.build import Report
from analysis.report.figures import lines, rows
from analysis.report.sections import Section

_CAPTIONS = {
    "differences": "Each dot is one seed's test score less the baseline's, and a cross a pair in "
    "which a trial diverged. The bar is the mean with its 95% interval. The margin is shaded.",
    "curves": "Means over seeds with 95% intervals. A trial that stopped keeps its last value. "
    "Discarded scouts are not counted, and the first epochs may lie off the scale. "
    "A mode far behind the rest runs along the rim.",
    "targets": "The share of runs whose validation score has met each target.",
    "roc": "The mean one-vs-rest ROC curve on the test set, with 95% intervals.",
    "schedules": "The optimizer that trained each epoch, one row for each seed.",
    "rewards": "Each member's mean reward for a turn, with its 95% interval over seeds.",
    "costs": "The mean cost of a trial, discarded scouts included.",
    "search": "Each candidate's validation score against its rate. The star won, and crosses "
    "diverged. Scores far from the best are drawn at the rim.",
    "profiles": "Performance profiles: the share of all targets that a mode's median run meets "
    "within a factor of the fastest mode's epoch-equivalents.",
}
_BY_TASK = {
    "differences": rows.differences,
    "curves": lines.curves,
    "targets": lines.targets,
    "roc": lines.roc,
    "schedules": rows.schedules,
    "rewards": rows.rewards,
    "costs": rows.costs,
    "search": lines.search,
}


@dataclass(frozen=True)
class Figure:
    svg: str
    caption: str


def task_figures(section: Section) -> dict[str, Figure]:
    """The figures for which the task has data, by name."""
    with chart_style():
        return dict(_saved((name, draw(section)) for name, draw in _BY_TASK.items()))


def study_figures(report: Report) -> dict[str, Figure]:
    """The figures across tasks, if there is more than one."""
    if len(report.manifest.tasks) == 1:
        return {}
    with chart_style():
        return dict(_saved([("profiles", lines.profiles(report))]))


def _saved(charts: Iterable[tuple[str, Chart | None]]) -> Iterator[tuple[str, Figure]]:
    for name, chart in charts:
        if chart is not None:
            yield name, Figure(chart.to_svg(), _CAPTIONS[name])
