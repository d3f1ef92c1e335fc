"""Figures with a line for each mode. Many modes are shown a few at a time, with the baseline."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from analysis.output.chart import BLUE, INK, LINES, VERMILION, Chart, count_along_x, log_x
from analysis.report.build import Report
from analysis.report.figures.scale import window
from analysis.report.sections import Section
from analysis.report.series import Band
from analysis.report.tuning import SearchPoint
from analysis.results import UNITS
from analysis.stats import Floats

_BASELINE = {"color": INK, "linestyle": "-", "linewidth": 1.1}
_MOST_COLUMNS = 4

Group = dict[int, dict[str, Any]]
"""The modes of one panel, by index, with their line styles."""
Panel = tuple[str, Callable[[Axes, Group], None]]


def curves(section: Section) -> Chart | None:
    metric, bands = section.task.metric, section.series.curves
    titles = {
        "val_score": f"validation {metric}",
        "train_score": f"training {metric}",
        "val_loss": "validation loss",
        "train_loss": "training loss",
    }

    def panel(name: str) -> Callable[[Axes, Group], None]:
        band = bands[name]
        low, high = window(band.mean, "score" in name and section.task.direction == "max")
        within = ((band.mean >= low) & (band.mean <= high)).any(axis=1, keepdims=True)
        band = replace(band, mean=np.where(within, band.mean, band.mean.clip(low, high)))

        def draw(axes: Axes, group: Group) -> None:
            _bands(axes, group, band)
            count_along_x(axes, band.x[-1])
            axes.set_ylim(low, high)

        return draw

    drawn = [name for name in titles if np.isfinite(bands[name].mean).any()]
    return _by_group(section.report, [(titles[name], panel(name)) for name in drawn], "epoch")


def targets(section: Section) -> Chart | None:
    def panel(times: Floats, shares: Floats) -> Callable[[Axes, Group], None]:
        def draw(axes: Axes, group: Group) -> None:
            _steps(axes, group, times, shares)
            count_along_x(axes, times[-1])

        return draw

    sign = "≥" if section.task.direction == "max" else "≤"
    panels = [
        (f"{section.task.metric} {sign} {target:g}", panel(times, shares))
        for target, (times, shares) in section.series.reached.items()
        if np.isfinite(shares).any()
    ]
    return _by_group(section.report, panels, UNITS[section.clock])


def roc(section: Section) -> Chart | None:
    if (band := section.series.roc) is None:
        return None

    def draw(axes: Axes, group: Group) -> None:
        _bands(axes, group, band)
        # Good classifiers differ only at the smallest rates.
        log_x(axes)
        axes.set_xlim(band.x[band.x > 0].min(initial=0.1), 1)
        lowest = np.nanmin(band.mean[:, band.x > 0], initial=0.99)
        axes.set_ylim(lowest - (1 - lowest) / 10, 1 + (1 - lowest) / 30)

    return _by_group(section.report, [("true positive rate", draw)], "false positive rate")


def profiles(report: Report) -> Chart | None:
    if not report.profiles:
        return None
    factors = [*report.profiles[0].factors, max(2, 1.1 * report.profiles[0].factors[-1])]
    shares = np.array([(*row.shares, row.shares[-1]) for row in report.profiles])

    def draw(axes: Axes, group: Group) -> None:
        _steps(axes, group, np.array(factors), shares)
        log_x(axes, base=2)
        axes.set_xlim(1, factors[-1])

    return _by_group(report, [("share of targets", draw)], "factor of the fastest mode's cost")


def search(section: Section) -> Chart | None:
    by_mode: dict[str, list[SearchPoint]] = {}
    for point in section.report.search_points:
        if isinstance(rate := point.values.get("lr"), int | float) and rate > 0:
            by_mode.setdefault(point.mode, []).append(point)
    if not by_mode:
        return None
    rows, columns = _grid(len(by_mode))
    chart = Chart(rows, max(columns, 2))
    scores = np.array([point.val_score for point in section.report.search_points], dtype=float)
    low, high = window(scores[:, None], section.task.direction == "max")
    worst = low if section.task.direction == "max" else high
    for index, (mode, points) in enumerate(by_mode.items()):
        axes = chart.panel(*divmod(index, columns), mode, "rate")
        for point in points:
            score = worst if point.val_score is None else np.clip(point.val_score, low, high)
            axes.plot(np.array(point.values["lr"]), score, clip_on=False, **_marker(point))
        log_x(axes)
        axes.set_ylim(low, high)
    return chart


def _marker(point: SearchPoint) -> dict[str, Any]:
    if point.winner:
        return {"marker": "*", "color": INK, "markersize": 12}
    if point.diverged or point.val_score is None:
        return {"marker": "x", "color": VERMILION}
    return {"marker": "o", "color": BLUE, "markersize": 4}


def _by_group(report: Report, panels: Sequence[Panel], x_label: str) -> Chart | None:
    """`panels` once for each group of modes, under that group's legend."""
    if not panels:
        return None
    names = [mode.name for mode in report.manifest.modes]
    groups = _groups(names, report.baseline)
    # One group has room for wide panels; several must stay short enough to compare.
    rows, columns = _grid(len(panels), _MOST_COLUMNS - (len(groups) == 1))
    legends = [[names[mode] for mode in group] for group in groups]
    chart = Chart(len(groups) * rows, columns, height=1.9, legends=legends)
    for number, group in enumerate(groups):
        keys = [(Line2D([], [], **style), names[mode]) for mode, style in group.items()]
        chart.legend(number * rows, keys)
        for index, (title, draw) in enumerate(panels):
            draw(
                chart.panel(number * rows + index // columns, index % columns, title, x_label),
                group,
            )
    return chart


def _groups(names: list[str], baseline: str) -> list[Group]:
    others = [index for index, name in enumerate(names) if name != baseline]
    parts = np.array_split(others, max(1, math.ceil(len(others) / len(LINES))))
    return [
        {names.index(baseline): _BASELINE} | dict(zip(part.tolist(), LINES, strict=False))
        for part in parts
    ]


def _grid(panels: int, most_columns: int = _MOST_COLUMNS) -> tuple[int, int]:
    rows = math.ceil(panels / most_columns)
    return rows, math.ceil(panels / rows)


def _bands(axes: Axes, group: Group, band: Band) -> None:
    for mode, style in group.items():
        known = np.isfinite(band.high[mode] - band.low[mode])
        lower, upper = (np.c_[band.x, edge[mode]][known] for edge in (band.low, band.high))
        # A bare polygon costs a fraction of `fill_between`.
        shade = Polygon(np.r_[lower, upper[::-1]], color=style["color"], alpha=0.13, linewidth=0)
        axes.add_artist(shade)
        axes.plot(band.x, band.mean[mode], marker="o" if len(band.x) == 1 else "", **style)


def _steps(axes: Axes, group: Group, x: Floats, shares: Floats) -> None:
    for mode, style in group.items():
        axes.plot(x, shares[mode], drawstyle="steps-post", **style)
    axes.set_ylim(-0.03, 1.03)
    axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
