"""Tables that span all tasks."""

from collections import defaultdict
from collections.abc import Sequence

from analysis.output.table import Column, Table, label
from analysis.output.words import (
    ABSENT,
    count,
    decimals_for,
    listing,
    metric_on,
    number,
    ratio_interval,
    setting,
)
from analysis.report.build import Report
from analysis.report.grids import GridScore
from analysis.report.recipes import in_words, setting_name
from analysis.report.sections import Section
from analysis.report.tables.columns import MODE, bounded, quantity
from analysis.report.tuning import is_learning_rate

_MOST_TASK_COLUMNS = 5


def leaders(sections: Sequence[Section]) -> Table:
    def settings(section: Section) -> str:
        rows = [row for row in section.report.settings if row.mode == section.leader.mode]
        return in_words(
            {
                name: value
                for row in rows
                for name, value in row.values.items()
                if name in row.searched or is_learning_rate(name)
            }
        )

    def score(section: Section) -> str:
        mean = section.ranking[0].mean if section.leading else None
        return f"{section.task.metric} {number(mean, section.decimals)}"

    return Table.of(
        "The best mode on each task",
        sections,
        [
            Column("task", lambda section: section.task.name, numeric=False),
            Column("best", lambda section: section.leader.mode or ABSENT, numeric=False),
            Column("test score", score),
            Column("settings", settings, numeric=False),
            Column(
                "cannot be told from it",
                lambda one: listing(one.leader.indistinguishable),
                numeric=False,
            ),
            Column("lacks results", lambda one: listing(one.leader.incomplete), numeric=False),
        ],
        "The best mode has the best mean. Another cannot be told from it when its gap could be "
        "chance, or too small to matter.",
    )


def verdicts(report: Report) -> Table:
    return Table.of(
        f"Verdicts against {report.baseline}",
        report.verdicts,
        [label("task"), MODE, label("verdict"), label("finding", "sentence")],
    )


def scores(report: Report, sections: Sequence[Section]) -> Table:
    """For a paper: a row for each mode and a column for each task, or the reverse for many."""
    modes = [mode.name for mode in report.manifest.modes]
    tasks = [f"{section.task.name} ({section.task.metric})" for section in sections]
    cells = [_score_cells(section) for section in sections]
    bold = {(modes.index(mode), at) for at, one in enumerate(sections) for mode in one.leading}
    if len(tasks) <= max(_MOST_TASK_COLUMNS, len(modes)):
        headings = ["mode", *tasks]
        rows = [(mode, *(column[mode] for column in cells)) for mode in modes]
    else:
        headings = ["task", *modes]
        rows = [(task, *(row[m] for m in modes)) for task, row in zip(tasks, cells, strict=True)]
        bold = {(task, mode) for mode, task in bold}
    seeds = sorted({row.n for section in sections for row in section.ranking if row.n}) or [0]
    span = str(seeds[0]) if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
    note = (
        f"Mean ± standard deviation over {span} {'seed' if seeds == [1] else 'seeds'}. "
        "Bold marks the best mean on each task, and the modes that cannot be told from it. "
        "That depends on each mode's spread as well as on its mean."
    )
    if any("†" in cell for column in cells for cell in column.values()):
        note += " † Some runs diverged, failed or have not ended."
    if report.manifest.looks:
        note += " Seeds stopped once a comparison was decided, so means are only descriptive."
    return Table(
        "Test scores",
        tuple(Column(heading, str, numeric=bool(at)) for at, heading in enumerate(headings)),
        tuple(rows),
        note,
        frozenset((row, column + 1) for row, column in bold),
    )


def _score_cells(section: Section) -> dict[str, str]:
    flawed = {row.mode for row in section.report.costs if row.diverged + row.failed + row.missing}
    return {
        row.mode: number(row.mean, section.decimals)
        + ("" if row.sd is None else f" ± {number(row.sd, section.decimals)}")
        + ("†" if row.mode in flawed else "")
        for row in section.ranking
    }


def ranks(report: Report) -> Table:
    ranked = [row for row in report.ranks if row.mean_rank is not None]
    rows = sorted(report.ranks, key=lambda row: row.mean_rank or float("inf"))
    return Table.of(
        "Mean rank by test score",
        rows if len(ranked) > 1 and len(report.manifest.tasks) > 1 else [],
        [
            MODE,
            Column("mean rank", lambda row: number(row.mean_rank, 2)),
            Column("tasks", lambda row: row.tasks),
            Column("unscored trials", lambda row: row.failed or ""),
        ],
        "1 is best, a trial without a score ranks last, and tasks weigh alike. Ranks are only "
        "descriptive.",
    )


def grid_axes(report: Report) -> dict[str, Table]:
    by_axis = defaultdict(list)
    for row in report.grid_scores:
        by_axis[row.task, row.axis].append(row)
    return {f"grid-{at}": _along_axis(rows) for at, rows in enumerate(by_axis.values(), 1)}


def _along_axis(rows: Sequence[GridScore]) -> Table:
    first, decimals = rows[0], decimals_for(row.mean for row in rows)
    means = {(row.mode, repr(row.value)): row.mean for row in rows}

    def column(mode: str) -> Column:
        return Column(mode, lambda value: number(means.get((mode, repr(value))), decimals))

    axis = setting_name(first.axis)
    return Table.of(
        f"{first.task}: mean {metric_on('test', first.metric)} by {axis}",
        {repr(row.value): row.value for row in rows}.values(),
        [Column(axis, setting, numeric=False), *map(column, dict.fromkeys(r.mode for r in rows))],
    )


def budgets(report: Report) -> Table:
    rows = report.budget_speedups
    note = (
        f"The speed-up is the budget that {report.baseline} needs to match a mode's final test "
        "score, over the mode's budget. It is read off finished runs, between the grid's budgets."
    )
    if any(row.bound in ("lower", "upper") for row in rows):
        note += (
            f" ≥: {report.baseline} falls short even at its largest budget. "
            "≤: it is ahead even at its smallest."
        )
    return Table.of(
        f"Speed-up over {report.baseline} at equal final score",
        rows,
        [
            *(label("task"), MODE),
            Column("budget", lambda row: count(row.budget, row.unit.removesuffix("s"))),
            quantity(f"{report.baseline} needs", "baseline_budget"),
            Column("speed-up", bounded),
            Column("95% interval", lambda row: ratio_interval(row.ci_low, row.ci_high)),
        ],
        note,
    )


def failures(report: Report) -> Table:
    return Table.of(
        "Why trials failed",
        report.failures,
        [
            *(label("task"), MODE),
            Column("stage", lambda row: "search" if row.in_search else "seeds", numeric=False),
            Column("trials", lambda row: row.trials),
            label("cause"),
        ],
    )


def provenance(report: Report) -> Table:
    return Table.of(
        "Provenance",
        report.provenance,
        [label("what", "name"), label("value"), Column("trials", lambda row: row.trials)],
    )
