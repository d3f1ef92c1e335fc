"""A suite's history as a chart: the three measures side by side, for each task."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from analysis.output.chart import INK, LINES, Chart, chart_style
from analysis.regression.measures import Measure
from analysis.regression.trend import TrendPoint

_MARKERS = {"better": "^", "worse": "v", "unlike": "s", "crashed": "X", "unfinished": "P"}
_MARK: dict[str, Any] = {"linestyle": "", "markersize": 8, "markeredgecolor": INK}


def draw(studies: Sequence[str], points: Sequence[TrendPoint]) -> str:
    series: dict[tuple[str, str, str], list[TrendPoint]] = defaultdict(list)
    for point in points:
        series[point.task, point.mode, point.measure].append(point)
    modes = list(dict.fromkeys(point.mode for point in points))
    groups = [
        dict(zip(modes[start:], LINES, strict=False)) for start in range(0, len(modes), len(LINES))
    ]
    rows = [(task, group) for task in dict.fromkeys(key[0] for key in series) for group in groups]
    marks = [(Line2D([], [], marker=m, color="white", **_MARK), w) for w, m in _MARKERS.items()]
    with chart_style():
        chart = Chart(max(len(rows), 1), 3, legends=[[*group, *_MARKERS] for group in groups])
        for row, (task, group) in enumerate(rows):
            chart.legend(row, [*((Line2D([], [], **s), m) for m, s in group.items()), *marks])
            for column, measure in enumerate(get_args(Measure)):
                lines = [(own, s) for m, s in group.items() if (own := series[task, m, measure])]
                if lines:
                    title = f"{task}: {lines[0][0][-1].metric}"
                    _panel(chart.panel(row, column, title, "study #, oldest first"), studies, lines)
        return chart.to_svg()


def _panel(
    axes: Axes, studies: Sequence[str], lines: Sequence[tuple[list[TrendPoint], dict[str, Any]]]
) -> None:
    numbers = {name: number for number, name in enumerate(studies, 1)}
    for points, style in lines:
        x = np.array([numbers[point.study] for point in points])
        mean, low, high = np.array([(p.mean, p.ci_low, p.ci_high) for p in points], dtype=float).T
        axes.fill_between(x, low, high, color=style["color"], alpha=0.13, linewidth=0)
        axes.plot(x, mean, marker=".", **style)
        for word, marker in _MARKERS.items():
            marked = np.array([point.change == word for point in points])
            look = {"marker": marker, "color": style["color"], **_MARK}
            axes.plot(x[marked], mean[marked], **look)
            # A night without a result has no height, and is marked at the foot of the panel.
            empty = x[marked & np.isnan(mean)]
            axes.plot(empty, [0.05] * len(empty), transform=axes.get_xaxis_transform(), **look)
    axes.set_xlim(0.5, len(studies) + 0.5)
    axes.locator_params("x", integer=True, min_n_ticks=1)
