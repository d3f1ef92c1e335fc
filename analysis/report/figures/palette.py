"""One colour, dash pattern and marker for each mode, the same in every figure of a report."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from analysis.output.chart import INK, LINES, MARKERS, Chart
from analysis.report.build import Report

LineStyles = dict[str, dict[str, Any]]
"""By mode."""
Panel = tuple[str, str, Callable[[Axes, LineStyles], None]]
"""A title, the x axis's label, and what draws some of the modes."""

_BASELINE = {"color": INK, "linestyle": "-", "linewidth": 1.2, "marker": "o"}


def mode_styles(report: Report) -> LineStyles:
    """The baseline first. Beyond nine other modes, the styles repeat."""
    others = [mode.name for mode in report.manifest.modes if mode.name != report.baseline]
    return {report.baseline: _BASELINE} | {
        name: LINES[index % len(LINES)] | {"marker": MARKERS[index % len(LINES)]}
        for index, name in enumerate(others)
    }


def unmarked(style: dict[str, Any]) -> dict[str, Any]:
    return style | {"marker": ""}


def panels_by_mode(
    styles: LineStyles, panels: Sequence[Panel], height: float = 2.1
) -> Chart | None:
    """`panels` with a line for each mode, and again for those modes whose style is taken."""
    if not panels or not styles:
        return None
    groups = _groups(styles)
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    chart = Chart(len(groups) * rows, columns, height, legends=[list(group) for group in groups])
    for number, group in enumerate(groups):
        chart.legend(number * rows, [(Line2D([], [], **one), name) for name, one in group.items()])
        for index, (title, x_label, draw) in enumerate(panels):
            row, column = divmod(index, columns)
            draw(chart.panel(number * rows + row, column, title, x_label), group)
    return chart


def _groups(styles: LineStyles) -> list[LineStyles]:
    """No two modes of a group share a colour, and every group has the baseline."""
    baseline = {name: style for name, style in styles.items() if style["color"] == INK}
    groups = [dict(baseline)]
    for name, style in styles.items():
        if name not in baseline:
            if any(other["color"] == style["color"] for other in groups[-1].values()):
                groups.append(dict(baseline))
            groups[-1][name] = style
    return groups
