"""Figures with a row for each mode, member or seed."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter

from analysis.output.chart import BLUE, FILLS, INK, MUTED, VERMILION, Chart, name_rows
from analysis.report.comparisons import Comparison
from analysis.report.sections import Section
from analysis.report.summaries import Reward

_ROW = 0.27
_MOST_NAMED_SEEDS = 12
_SQUASHED = 12
"""How many times a typical row's reach the widest may have before the axis turns logarithmic."""


def differences(section: Section) -> Chart | None:
    report, series, rows = section.report, section.series, section.primary()
    if not any(row.n for row in rows):
        return None
    others = np.array([mode.name != report.baseline for mode in report.manifest.modes])
    seeds = series.differences[others]
    diverged = series.diverged[others] | series.diverged[~others]
    names = [row.mode for row in rows]
    chart = Chart(1, 1, height=_ROW * len(rows) + 0.6, names=names)
    side = "right" if section.task.direction == "max" else "left"
    title = f"{section.task.name}: test {section.task.metric} against {report.baseline}"
    axes = chart.panel(0, 0, title, f"paired difference ({side} is better)")
    heights = np.arange(len(rows))[:, None] + np.linspace(-0.25, 0.25, seeds.shape[1] + 2)[1:-1]
    axes.plot(seeds[~diverged], heights[~diverged], "o", color=BLUE, markersize=4, alpha=0.5)
    axes.plot(seeds[diverged], heights[diverged], "x", color=VERMILION)
    _intervals(axes, [row.mean_difference for row in rows], rows)
    name_rows(axes, names)

    reach = np.nanmax(np.abs(seeds), axis=1, initial=0)
    margin = max(verdict.margin or 0 for verdict in report.verdicts)
    typical = max(np.median(reach), margin)
    if reach.max() > _SQUASHED * typical > 0:
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)), linscale=2)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set_xlabel(f"paired difference ({side} is better; logarithmic far from zero)")
    axes.axvspan(-margin, margin, color=MUTED, alpha=0.13, linewidth=0, zorder=0)
    return chart


def rewards(section: Section) -> Chart | None:
    by_mode = [
        list(rows) for _, rows in itertools.groupby(section.report.rewards, lambda r: r.mode)
    ]
    if not by_mode:
        return None
    members = [row.member for row in section.report.rewards]
    chart = Chart(len(by_mode), 1, height=0.22 * max(map(len, by_mode)) + 0.2, names=members)
    for index, rows in enumerate(by_mode):
        rows.sort(key=lambda row: -(row.mean or 0))
        axes = chart.panel(index, 0, rows[0].mode, "mean reward")
        _intervals(axes, [row.mean for row in rows], rows)
        name_rows(axes, [row.member for row in rows])
    return chart


def costs(section: Section) -> Chart | None:
    rows = section.report.costs
    if not any(row.train_seconds for row in rows):
        return None
    names = [row.mode for row in rows]
    chart = Chart(1, 2, height=0.22 * len(rows) + 0.2, names=names)
    colours = [MUTED if name == section.report.baseline else BLUE for name in names]
    panels = {
        "epoch-equivalents": [row.epoch_equivalents or 0 for row in rows],
        "training seconds": [row.train_seconds or 0 for row in rows],
    }
    for column, (title, values) in enumerate(panels.items()):
        axes = chart.panel(0, column, title)
        axes.barh(range(len(rows)), values, height=0.6, color=colours)
        name_rows(axes, names)
        if column:
            axes.set_yticks([])
        axes.grid(False, axis="y")
    return chart


def schedules(section: Section) -> Chart | None:
    by_mode, seeds = section.series.schedules, section.report.manifest.seeds
    if not by_mode:
        return None
    used = {name for schedule in by_mode.values() for name in schedule.ravel().tolist()}
    members = ["", *sorted(used - {""})]
    fills = to_rgba_array(["white", *itertools.islice(itertools.cycle(FILLS), len(members) - 1)])
    named = [str(seed) for seed in seeds] if len(seeds) <= _MOST_NAMED_SEEDS else []
    columns = 1 if len(by_mode) == 1 else 2
    chart = Chart(
        -(-len(by_mode) // columns),
        columns,
        height=min(0.15 * len(seeds) + 0.1, 1.9),
        names=named,
        legends=[members[1:]],
    )
    chart.legend(0, [(Patch(color=fills[i]), name) for i, name in enumerate(members) if name])
    for index, (mode, schedule) in enumerate(by_mode.items()):
        axes = chart.panel(*divmod(index, columns), mode, "epoch")
        trained = schedule[:, (schedule != "").any(axis=0)].astype(str)
        extent = (0.5, trained.shape[1] + 0.5, len(seeds) - 0.5, -0.5)
        cells = fills[np.searchsorted(members, trained)]
        axes.imshow(cells, extent=extent, aspect="auto", interpolation="none")
        shown = [] if index % columns else named
        axes.set_yticks(range(len(shown)), shown)
        axes.locator_params("x", integer=True)
        axes.grid(False)
    return chart


def _intervals(
    axes: Axes, means: list[float | None], rows: list[Comparison] | list[Reward]
) -> None:
    low, high = np.array([(row.ci_low, row.ci_high) for row in rows], dtype=float).T
    axes.axvline(0, color=MUTED, linewidth=1)
    axes.hlines(range(len(rows)), low, high, color=INK, linewidth=2, zorder=3)
    axes.plot(np.array(means, dtype=float), range(len(rows)), "D", color=INK, markersize=5)
