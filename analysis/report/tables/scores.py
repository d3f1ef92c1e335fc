"""Tables of paired differences in final scores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from analysis.output.table import Column, Table, label
from analysis.output.words import amount, interval, listing, number, p_value, percent
from analysis.report.comparisons import Comparison, decimals_of
from analysis.report.resampling import Tradeoff
from analysis.report.sections import Section
from analysis.report.tables.columns import MODE, SEEDS, quantity

_RECORD = Column("won-lost", lambda row: f"{row.wins}-{row.losses}")


def differences(section: Section, split: str, split_name: str) -> Table:
    report, task, rows = section.report, section.task, section.primary(split)
    decimals = decimals_of(rows)
    columns = [MODE, *_paired(lambda _: decimals), _RECORD]
    if split == "test":
        verdicts = {verdict.mode: verdict for verdict in report.verdicts}
        rows = [replace(row, p_holm=verdicts[row.mode].p_holm) for row in rows]
        columns.append(Column("verdict", lambda row: verdicts[row.mode].verdict, numeric=False))
    better = "higher" if task.direction == "max" else "lower"
    title = (
        f"{task.name}: {split_name} {task.metric} against {report.baseline} ({better} is better)"
    )
    table = Table.of(title, rows, columns)
    baseline_rows = [
        (
            score.mode,
            str(score.n),
            number(score.mean, decimals),
            "baseline",
            *[""] * len(columns[4:]),
        )
        for score in report.scores
        if (score.mode, score.split, score.metric) == (report.baseline, split, task.metric)
    ]
    return replace(table, rows=(*baseline_rows, *table.rows))


def all_metrics(section: Section) -> Table:
    groups = defaultdict(list)
    for row in section.report.comparisons:
        if "/" not in row.split:
            groups[row.split, row.metric].append(row)
    decimals = {kind: decimals_of(rows) for kind, rows in groups.items()}
    return Table.of(
        f"{section.task.name}: every metric against {section.report.baseline}",
        [row for rows in groups.values() for row in rows],
        [
            *(label("split"), label("metric"), MODE),
            *_paired(lambda row: decimals[row.split, row.metric]),
            Column("p", lambda row: p_value(row.p_value)),
            Column("sign-flip p", lambda row: p_value(row.p_permutation)),
            Column("effect size", lambda row: number(row.effect_size, 2, "+")),
            _RECORD,
        ],
        "Holm's family is every task and mode, for one split and metric.",
    )


def hindsight(section: Section) -> Table:
    rows = section.report.hindsight
    table = _tradeoffs(section, "resampling against the best fixed optimizer in hindsight", rows)
    sizes = listing(row.baseline_modes for row in rows)
    return replace(
        table,
        note=f"{table.note} The share is of the full search, which trains {sizes} candidates alone "
        f"for {listing(amount(row.baseline_cost) for row in rows)}. The best is picked by its mean "
        "test score, which favours it.",
    )


def scouts(section: Section) -> Table:
    return _tradeoffs(section, "short scouts against the longest", section.report.scouts)


def _tradeoffs(section: Section, title: str, rows: Sequence[Tradeoff]) -> Table:
    decimals = section.decimals
    seeds, _, *difference = _paired(lambda _: decimals)
    share = Column("cost share", lambda row: percent(row.cost_share))
    return Table.of(
        f"{section.task.name}: {title}",
        rows,
        [MODE, label("against", "baseline"), seeds, *difference, quantity("cost", "cost"), share],
        f"Differences are in test {section.task.metric}, costs in epoch-equivalents.",
    )


def _paired(decimals: Callable[[Comparison], int]) -> list[Column]:
    return [
        SEEDS,
        Column("mean", lambda row: number(row.mean, decimals(row))),
        Column("difference", lambda row: number(row.mean_difference, decimals(row), "+")),
        Column("95% interval", lambda row: interval(row.ci_low, row.ci_high, decimals(row))),
        Column("Holm p", lambda row: p_value(row.p_holm)),
    ]
