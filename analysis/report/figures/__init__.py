"""The report's figures."""

from collections.abc import Mapping
from dataclasses import dataclass

from analysis.output.chart import Chart, ChartBlock, chart_style
from analysis.report.build import Report
from analysis.report.figures import lines, rows, searches
from analysis.report.sections import Section

MOST_TASKS_IN_FULL = 6
"""In a study of more tasks, each has fewer figures, since drawing is most of a report's time."""
MOST_TASKS_DRAWN = 24

_RIM = "An open arrowhead marks a value beyond the scale."
_CAPTIONS = {
    "differences": "Each dot is one seed's test score minus the baseline's, and a cross one where "
    "a trial diverged. The bar is the mean with its 95% interval. The shaded band is the margin: "
    f"a difference within it is too small to matter. {_RIM}",
    "curves": "Means over seeds, with 95% intervals for up to five modes. A trial that stopped "
    f"keeps its last value. The start of training may lie off the scale. {_RIM}",
    "targets": "The share of runs whose validation score has met each target.",
    "roc": "The mean one-vs-rest ROC curve on the test set.",
    "schedules": "The optimizer in use at each evaluation, one row for each seed.",
    "rewards": "Each member's mean reward for a turn, with its 95% interval over seeds.",
    "costs": "The mean cost of a trial, without its search.",
    "search": "Each candidate that a search tried, and the best score after each trial. A star is "
    f"the chosen candidate, and a cross one that diverged or failed. {_RIM}",
    "profiles": "Performance profiles: the share of all targets that a mode's median run meets "
    "within a factor of the fastest mode's cost.",
    "grid": f"The mean test score along each axis, with its 95% interval. {_RIM}",
}


@dataclass(frozen=True)
class Figure:
    svg: str
    pdf: bytes | None
    caption: str
    width: float
    height: float
    blocks: list[ChartBlock]


def task_figures(section: Section, pdf: bool) -> dict[str, Figure]:
    """The figures for which the task has data, by name."""
    tasks = len(section.report.manifest.tasks)
    if tasks > MOST_TASKS_DRAWN:
        return {}
    with chart_style():
        charts = {
            "curves": lines.curves(section, only_score=tasks > MOST_TASKS_IN_FULL),
            "search": searches.search(section),
        }
        if tasks <= MOST_TASKS_IN_FULL or not any(charts.values()):
            charts["differences"] = rows.differences(section)
        if tasks <= MOST_TASKS_IN_FULL:
            charts |= {
                "targets": lines.targets(section),
                "roc": lines.roc(section),
                "schedules": rows.schedules(section),
                "rewards": rows.rewards(section),
                "costs": rows.costs(section),
            }
        return _saved(charts, pdf)


def study_figures(report: Report, pdf: bool) -> dict[str, Figure]:
    """The figures across tasks."""
    with chart_style():
        return _saved({"profiles": lines.profiles(report), "grid": lines.grid_axes(report)}, pdf)


def _saved(charts: Mapping[str, Chart | None], pdf: bool) -> dict[str, Figure]:
    return {
        name: Figure(
            *(chart.to_svg(), chart.to_pdf() if pdf else None, _CAPTIONS[name]),
            *(chart.width, chart.height, chart.blocks),
        )
        for name, chart in charts.items()
        if chart is not None
    }
