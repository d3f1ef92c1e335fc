"""The tuning figure: score against learning rate, and best score against trials spent."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from analysis.output.chart import Chart, count_along_x, log_x
from analysis.report.figures.palette import (
    LineStyles,
    Panel,
    mode_styles,
    panels_by_mode,
    unmarked,
)
from analysis.report.figures.scale import mark_beyond, window, with_rim
from analysis.report.sections import Section
from analysis.report.tuning import SearchPoint

Points = dict[str, list[SearchPoint]]
"""By mode."""


def search(section: Section) -> Chart | None:
    by_mode: Points = defaultdict(list)
    for point in section.report.search_points:
        by_mode[point.mode].append(point)
    by_mode = {
        mode: points
        for mode, points in by_mode.items()
        if any(point.val_score is not None for point in points)
    }
    if not by_mode:
        return None
    sign, metric = (1 if section.task.direction == "max" else -1), section.metric("validation")
    limits = _limits(by_mode, sign)
    panels: list[Panel] = []
    if any(point.learning_rate for points in by_mode.values() for point in points):
        draw = partial(_by_learning_rate, by_mode, limits, sign)
        panels.append((metric, "learning rate", draw))
    draw = partial(_by_budget, by_mode, limits)
    panels.append((f"best {metric} so far", "search trials", draw))
    styles = {name: one for name, one in mode_styles(section.report).items() if name in by_mode}
    return panels_by_mode(styles, panels, height=2.7)


def _limits(by_mode: Points, sign: int) -> tuple[float, float]:
    """Holds the better two thirds of the candidates, and each mode's best unless it lags far."""
    losses = [
        -sign * np.array([point.val_score for point in points], dtype=float)
        for points in by_mode.values()
    ]
    everyone, bests = np.concatenate(losses), np.array([np.nanmin(own) for own in losses])
    typical = np.nanquantile(everyone, 2 / 3, method="lower")
    sound = np.append(everyone[everyone <= typical], bests)
    low, high = window(sound[:, None], higher_is_better=False)
    high = max(high, window(bests[:, None], higher_is_better=False)[1] if len(bests) > 1 else high)
    return (-high, -low) if sign > 0 else (low, high)


def _by_learning_rate(
    by_mode: Points, limits: tuple[float, float], sign: int, axes: Axes, group: LineStyles
) -> None:
    for mode, style in group.items():
        points = [point for point in by_mode[mode] if point.learning_rate]
        points.sort(key=lambda point: point.learning_rate or 0)
        x, y = np.array([(p.learning_rate, p.val_score) for p in points], float).reshape(-1, 2).T
        broke = np.array([p.diverged or p.failed for p in points], bool) | np.isnan(y)
        won = np.array([point.winner for point in points], bool)
        shown = np.where(np.isnan(y), -sign * np.inf, y).clip(*limits)
        # A line would mislead where other settings change along it too.
        line: dict[str, Any] = style | {"linewidth": 1.2}
        if len({repr(point.other_values) for point in points}) != 1:
            line["linestyle"] = ""
        marked = ((shown == y) & ~broke & ~won).tolist()
        axes.plot(x, shown, markevery=marked, **line)
        color = style["color"]
        mark_beyond(axes, x[~broke], y[~broke], limits, color)
        axes.plot(x[broke], shown[broke], "x", color=color, markersize=6, markeredgewidth=1.5)
        axes.plot(
            x[won], shown[won], "*", color=color, markersize=13, mec="white", mew=0.6, zorder=3
        )
    log_x(axes)
    axes.set_ylim(with_rim(*limits))


def _by_budget(by_mode: Points, limits: tuple[float, float], axes: Axes, group: LineStyles) -> None:
    for mode, style in group.items():
        x, y = np.array([(p.trials_so_far, p.best_so_far) for p in by_mode[mode]], float).T
        shown = y.clip(*limits)
        axes.plot(x, shown, drawstyle="steps-post", **unmarked(style))
        axes.plot(x[-1], shown[-1], **style)
        mark_beyond(axes, x, y, limits, style["color"])
    count_along_x(axes, max(points[-1].trials_so_far for points in by_mode.values()))
    axes.set_ylim(with_rim(*limits))
