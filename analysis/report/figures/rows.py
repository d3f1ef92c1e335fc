"""Figures with a row for each mode, member or seed."""

import itertools
from collections.abc import Sequence
from functools import partial
from statistics import median_low

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from analysis.output.chart import INK, LINES, MUTED, Chart, name_rows
from analysis.output.words import size_unit
from analysis.report.comparisons import Comparison
from analysis.report.figures.palette import mode_styles
from analysis.report.figures.scale import with_rim
from analysis.report.sections import Section
from analysis.report.summaries import Reward

_ROW = 0.24
_OUTLYING = 6
"""How many times a typical row's reach a row may have before it is left off the scale."""
# From Paul Tol's schemes, for members that are not modes of the study.
_FILLS = ("#332288", "#ddcc77", "#117733", "#882255", "#44aa99", "#cc6677", "#dddddd", "#777777")


def differences(section: Section) -> Chart | None:
    report, series = section.report, section.series
    rows = [row for row in section.primary() if row.mean_difference is not None]
    if not rows:
        return None
    sign = 1 if section.task.direction == "max" else -1
    rows.sort(key=lambda row: -sign * (row.mean_difference or 0))
    names, styles = [row.mode for row in rows], mode_styles(report)
    modes = [mode.name for mode in report.manifest.modes]
    indices = [modes.index(name) for name in names]
    seeds, diverged = series.differences[indices], series.diverged[indices]

    ends = np.array([(row.ci_low, row.ci_high) for row in rows], dtype=float)
    spans = np.c_[seeds, ends]
    margin = max(verdict.margin or 0 for verdict in report.verdicts)
    reach = _OUTLYING * max(median_low(np.nanmax(np.abs(spans), axis=1, initial=0)), margin)
    near = np.append(spans[np.abs(spans) <= reach], [-margin, margin])
    low, high = (near.min(), near.max()) if np.ptp(near) else (-1, 1)

    chart = Chart(1, 1, height=_ROW * len(rows) + 0.5, names=names)
    side = "right" if sign > 0 else "left"
    title = f"{section.metric()}, minus {report.baseline}'s"
    axes = chart.panel(0, 0, title, f"{side} is better")
    for row, (name, values, broke) in enumerate(zip(names, seeds, diverged, strict=True)):
        heights = row + np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
        kinds = np.select([broke, values < low, values > high], ["x", "<", ">"], "o")
        for marker in np.unique(kinds[~np.isnan(values)]).tolist():
            these = kinds == marker
            fill = {"alpha": 0.6} if marker == "o" else {"markerfacecolor": "white"}
            x = values[these].clip(low, high)
            axes.plot(x, heights[these], marker, color=styles[name]["color"], **fill)
    means = np.array([row.mean_difference for row in rows], dtype=float)
    _intervals(axes, np.where(means == means.clip(low, high), means, np.nan), rows)
    name_rows(axes, names)
    axes.axvspan(-margin, margin, color=MUTED, alpha=0.13, linewidth=0, zorder=0)
    axes.set_xlim(with_rim(low, high))
    return chart


def rewards(section: Section) -> Chart | None:
    by_mode = [
        list(rows) for _, rows in itertools.groupby(section.report.rewards, lambda r: r.mode)
    ]
    if not by_mode:
        return None
    members = [row.member for row in section.report.rewards]
    chart = Chart(*_shape(len(by_mode)), height=_ROW * max(map(len, by_mode)) + 0.2, names=members)
    for index, rows in enumerate(by_mode):
        rows.sort(key=lambda row: -(row.mean or 0))
        axes = chart.panel(*divmod(index, 2), rows[0].mode, "mean reward")
        _intervals(axes, [row.mean for row in rows], rows)
        name_rows(axes, [row.member for row in rows])
    return chart


def costs(section: Section) -> Chart | None:
    rows = [row for row in section.report.costs if row.train_seconds]
    panels = []
    if section.timed_alike:
        panels.append(("training time", "seconds", [row.train_seconds or 0 for row in rows]))
    states = [row.optimizer_state_bytes or 0 for row in rows]
    if any(states):
        unit, scale = size_unit(max(states))
        panels.append(("optimizer state", unit, [state / scale for state in states]))
    if section.has_scouts:
        spent = [getattr(row, section.clock) or 0 for row in rows]
        panels.append(("training, scouts included", section.unit, spent))
    if not rows or not panels:
        return None
    names, styles = [row.mode for row in rows], mode_styles(section.report)
    chart = Chart(*_shape(len(panels)), height=_ROW * len(rows) + 0.1, names=names)
    for index, (title, unit, values) in enumerate(panels):
        axes = chart.panel(*divmod(index, 2), title, unit)
        colors = [styles[name]["color"] for name in names]
        axes.hlines(range(len(rows)), 0, values, colors=colors, linewidth=10)
        axes.set_xlim(left=0)
        name_rows(axes, names)
        axes.grid(False, axis="y")
    return chart


def schedules(section: Section) -> Chart | None:
    by_mode, seeds, task = section.series.schedules, section.report.manifest.seeds, section.task
    if not by_mode:
        return None
    used = {name for schedule in by_mode.values() for name in schedule.ravel().tolist()}
    members = sorted(used - {""})
    colors = _member_colors(section)
    fills = to_rgba_array(["white", *(colors[name] for name in members)])
    height = min(0.15 * len(seeds) + 0.3, 1.9)
    chart = Chart(*_shape(len(by_mode)), height=height, legends=[members])
    swatch = partial(Line2D, [], [], linewidth=8, solid_capstyle="butt")
    chart.legend(0, [(swatch(color=colors[name]), name) for name in members])
    for index, (mode, schedule) in enumerate(by_mode.items()):
        axes = chart.panel(
            *divmod(index, 2), f"{mode}, seed by seed", "step" if task.steps else "epoch"
        )
        trained = schedule[:, (schedule != "").any(axis=0)].astype(str)
        trained = trained[(trained != "").any(axis=1)]
        extent = (0, section.in_units(trained.shape[1]) or 1, len(trained) + 0.5, 0.5)
        cells = fills[np.searchsorted(["", *members], trained)]
        axes.imshow(cells, extent=extent, aspect="auto", interpolation="none")
        axes.locator_params(integer=True, min_n_ticks=1)
        axes.grid(False)
    return chart


def _member_colors(section: Section) -> dict[str, str]:
    """The same on every task. A member that is also a mode has that mode's colour."""
    report = section.report
    members = {
        name
        for series in report.series.values()
        for schedule in series.schedules.values()
        for name in set(schedule.ravel().tolist()) - {""}
    }
    styles = mode_styles(report)
    own = {styles[name]["color"]: name for name in sorted(members & styles.keys())}
    taken = {style["color"] for style in styles.values()}
    spare = [*_FILLS, *(line["color"] for line in LINES if line["color"] not in taken)]
    rest = sorted(members - set(own.values()))
    return {name: color for color, name in own.items()} | dict(zip(rest, itertools.cycle(spare)))


def _shape(panels: int) -> tuple[int, int]:
    return -(-panels // 2), min(panels, 2)


def _intervals(axes: Axes, means: object, rows: Sequence[Comparison | Reward]) -> None:
    low, high = np.array([(row.ci_low, row.ci_high) for row in rows], dtype=float).T
    axes.axvline(0, color=MUTED, linewidth=1)
    axes.hlines(range(len(rows)), low, high, color=INK, linewidth=1.6, zorder=3)
    axes.plot(np.array(means, dtype=float), range(len(rows)), "|", color=INK, markersize=10, mew=2)
