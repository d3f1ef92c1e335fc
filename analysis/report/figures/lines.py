"""Figures with a line for each mode."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon
from numpy.typing import ArrayLike

from analysis.output.chart import LINES, MARKERS, Chart, count_along_x, log_x, short
from analysis.output.words import metric_on, setting
from analysis.report.build import Report
from analysis.report.figures.palette import (
    LineStyles,
    Panel,
    mode_styles,
    panels_by_mode,
    unmarked,
)
from analysis.report.figures.scale import mark_beyond, window, with_rim
from analysis.report.grids import GridScore, family
from analysis.report.recipes import setting_name
from analysis.report.sections import Section
from analysis.report.series import Band
from analysis.stats import Floats

_MOST_BANDS = 5
"""With more lines than this, their intervals would hide them."""


def curves(section: Section, only_score: bool = False) -> Chart | None:
    task, bands, report = section.task, section.series.curves, section.report
    titles = {
        section.metric("validation"): "val_score",
        section.metric("training"): "train_score",
    }
    titles = {title: name for title, name in titles.items() if np.isfinite(bands[name].mean).any()}
    # Where the metric is the loss itself, two curves have one title, and one of them is drawn.
    titles.setdefault("validation loss", "val_loss")
    titles.setdefault("training loss", "train_loss")

    def draw(name: str, axes: Axes, group: LineStyles) -> None:
        band = bands[name]
        low, high = window(band.mean, "score" in name and task.direction == "max")
        _bands(axes, group, report, band, (low, high))
        count_along_x(axes, np.nanmax(band.x))
        axes.set_ylim(with_rim(low, high))

    x_label = "step" if task.steps else "epoch"
    panels: list[Panel] = [
        (title, x_label, partial(draw, name))
        for title, name in titles.items()
        if np.isfinite(bands[name].mean).any()
    ]
    drawn = np.any([np.isfinite(band.mean).any(axis=1) for band in bands.values()], axis=0)
    return panels_by_mode(_plain(report, drawn), panels[: 1 if only_score else None])


def targets(section: Section) -> Chart | None:
    report, reached = section.report, section.series.reached

    def draw(times: Floats, shares: Floats, axes: Axes, group: LineStyles) -> None:
        _steps(axes, group, report, times, shares)
        count_along_x(axes, times[-1])

    sign = "≥" if section.task.direction == "max" else "≤"
    panels: list[Panel] = [
        (
            f"runs with {section.metric('validation')} {sign} {target:g}",
            section.unit,
            partial(draw, times, shares),
        )
        for target, (times, shares) in reached.items()
        if np.isfinite(shares).any()
    ]
    return panels_by_mode(
        _plain(report, [row.finished + row.diverged for row in report.costs]), panels
    )


def roc(section: Section) -> Chart | None:
    if (band := section.series.roc) is None:
        return None

    def draw(axes: Axes, group: LineStyles) -> None:
        # Good classifiers differ only where false positives are rare.
        shown = band.x > 0
        lowest = np.nanmin(band.mean[:, shown], initial=0.99)
        _bands(axes, group, section.report, band, (0, 1))
        axes.set_xlim(band.x[shown].min(initial=0.1), 1)
        log_x(axes)
        axes.set_ylim(with_rim(lowest, 1))

    styles = _plain(section.report, np.isfinite(band.mean).any(axis=1))
    return panels_by_mode(styles, [("true positive rate", "false positive rate", draw)])


def profiles(report: Report) -> Chart | None:
    if not report.profiles or len(report.manifest.tasks) == 1:
        return None
    factors = [*report.profiles[0].factors, max(2, 1.1 * report.profiles[0].factors[-1])]
    by_mode = {row.mode: (*row.shares, row.shares[-1]) for row in report.profiles}
    shares = np.array([by_mode.get(name, [np.nan] * len(factors)) for name in _rows(report)])

    def draw(axes: Axes, group: LineStyles) -> None:
        _steps(axes, group, report, np.array(factors), shares)
        axes.set_xlim(0.97, factors[-1])
        log_x(axes, base=2)

    panel = ("share of targets met", "factor of the fastest mode's cost", draw)
    return panels_by_mode(_plain(report, np.isfinite(shares[:, 0])), [panel])


def grid_axes(report: Report) -> Chart | None:
    """A panel for each axis of each grid. A mode that has a grid takes its first cell's style."""
    by_axis: dict[tuple[str, str, str], dict[str, list[GridScore]]] = defaultdict(dict)
    for row in report.grid_scores:
        by_axis[row.task, row.metric, row.axis].setdefault(row.mode, []).append(row)
    families = {mode.name: family(mode) for mode in report.manifest.modes}
    scored = {row.mode for row in report.grid_scores if row.n}
    styles: LineStyles = {}
    for name, style in mode_styles(report).items():
        if families[name] in scored:
            styles.setdefault(families[name], style)
    rises = {family(task): task.direction == "max" for task in report.manifest.tasks}
    panels: list[Panel] = [
        (
            f"{task}: {metric_on('test', metric)}",
            setting_name(axis),
            partial(_along_axis, lines, rises[task]),
        )
        for (task, metric, axis), lines in by_axis.items()
    ]
    return panels_by_mode(_distinct(styles), panels)


def _distinct(styles: LineStyles) -> LineStyles:
    """`styles`, with a spare one for a grid whose first cell has the colour of another's."""
    used = {style["color"] for style in styles.values()}
    spare = [line | {"marker": m} for line, m in zip(LINES, MARKERS, strict=True)]
    spare = [style for style in spare if style["color"] not in used]
    result: LineStyles = {}
    for name, style in styles.items():
        taken = any(other["color"] == style["color"] for other in result.values())
        result[name] = spare.pop(0) if taken and spare else style
    return result


def _along_axis(
    lines: Mapping[str, list[GridScore]], higher_is_better: bool, axes: Axes, group: LineStyles
) -> None:
    values = {repr(row.value): row.value for rows in lines.values() for row in rows}
    numbers = {key: value for key, value in values.items() if isinstance(value, int | float)}
    is_scale = len(numbers) == len(values) and not any(type(v) is bool for v in numbers.values())
    places = numbers if is_scale else {key: index for index, key in enumerate(values)}
    means = np.array([row.mean for rows in lines.values() for row in rows], dtype=float)
    limits = window(means[:, None], higher_is_better)
    for mode in [mode for mode in group if mode in lines]:
        rows = sorted(lines[mode], key=lambda row: places[repr(row.value)])
        x = np.array([places[repr(row.value)] for row in rows], dtype=float)
        mean, low, high = np.array([(r.mean, r.ci_low, r.ci_high) for r in rows], dtype=float).T
        color, within = group[mode]["color"], mean == mean.clip(*limits)
        axes.vlines(x[within], low[within], high[within], color=color, linewidth=1, alpha=0.6)
        axes.plot(x, mean.clip(*limits), markevery=within.tolist(), **group[mode])
        mark_beyond(axes, x, mean, limits, color)
    ticks = sorted(places, key=places.__getitem__)
    if is_scale and 0 < 4 * min(places.values()) <= max(places.values()):
        log_x(axes)
    ticks = ticks[:: -(-len(ticks) // 6)] if is_scale else ticks
    labels = [short(setting(values[key]), max(40 // len(ticks), 6)) for key in ticks]
    axes.set_xticks([places[key] for key in ticks], labels)
    axes.set_ylim(with_rim(*limits))


def _rows(report: Report) -> dict[str, int]:
    return {mode.name: row for row, mode in enumerate(report.manifest.modes)}


def _plain(report: Report, has_line: ArrayLike) -> LineStyles:
    """Styles without markers, for the modes that have a line."""
    rows, drawn = _rows(report), np.asarray(has_line)
    return {name: unmarked(one) for name, one in mode_styles(report).items() if drawn[rows[name]]}


def _bands(
    axes: Axes, group: LineStyles, report: Report, band: Band, limits: tuple[float, float]
) -> None:
    rows = _rows(report)
    for mode, style in group.items():
        mean, low, high = (values[rows[mode]] for values in (band.mean, band.low, band.high))
        known = np.isfinite(high - low)
        if not (mean == mean.clip(*limits)).any():
            # A line that never enters the scale runs along its rim.
            mark_beyond(axes, band.x[-1:], mean[-1:], limits, style["color"])
            mean = mean.clip(*limits)
        elif len(group) <= _MOST_BANDS:
            lower, upper = (np.c_[band.x, edge][known] for edge in (low, high))
            # A bare polygon costs a fraction of `fill_between`.
            outline = np.r_[lower, upper[::-1]]
            axes.add_artist(Polygon(outline, color=style["color"], alpha=0.13, linewidth=0))
        (line,) = axes.plot(band.x, mean, zorder=1.9, **style)
        if np.isfinite(mean).sum() == 1:
            line.set_marker("o")


def _steps(axes: Axes, group: LineStyles, report: Report, x: Floats, shares: Floats) -> None:
    rows = _rows(report)
    for mode, style in group.items():
        axes.plot(x, shares[rows[mode]], drawstyle="steps-post", **style)
    axes.set_ylim(with_rim(0, 1))
    axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
