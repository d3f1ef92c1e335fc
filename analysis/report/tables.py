"""The report's tables, as the terminal, the page, Markdown and LaTeX all show them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from analysis.output.table import Column, Table, label
from analysis.output.words import ABSENT, amount, interval, listing, number, p_value, percent
from analysis.report.build import Report
from analysis.report.comparisons import Comparison, decimals_of
from analysis.report.resampling import Tradeoff
from analysis.report.sections import Section
from analysis.report.targets import Speedup, TimeToTarget
from analysis.results import CLOCKS, Clock

_UNITS = {"epochs": "epochs", "epoch_equivalents": "epoch-equivalents", "train_seconds": "seconds"}
_BOUND_MARKS = {"exact": "", "lower": "≥", "upper": "≤", "capped": "~"}
_MODE, _SEEDS = label("mode"), Column("n", lambda row: row.n)
_RECORD = Column("won-lost", lambda row: f"{row.wins}-{row.losses}")


def task_tables(section: Section) -> dict[str, Table]:
    """The task's tables that have rows, by name."""
    clocks = dict.fromkeys([section.clock, *CLOCKS[:: 1 if section.clock != "epochs" else 2]])
    tables = {
        "differences": _differences(section, "test", "test"),
        "corrupted": _differences(section, "test-c", "corrupted test"),
        **{f"target-{_UNITS[clock]}": _time_to_target(section, clock) for clock in clocks},
        "hindsight": _hindsight(section),
        "scouts": _tradeoffs(section, "short scouts against the longest", section.report.scouts),
        "tuning": _tuning(section),
        "costs": _costs(section),
        "metrics": _all_metrics(section),
    }
    return {name: table for name, table in tables.items() if table.rows}


def clock_table(section: Section) -> str:
    """The name of the time-to-target table to show first."""
    return f"target-{_UNITS[section.clock]}"


def study_tables(report: Report) -> dict[str, Table]:
    """The tables that span all tasks and have rows, by name."""
    ranked = [row for row in report.ranks if row.n and len(report.ranks) > 1]
    tables = {
        "verdicts": Table.of(
            f"Verdicts against {report.baseline}",
            report.verdicts,
            [label("task"), _MODE, label("verdict"), label("finding", "sentence")],
        ),
        "ranks": Table.of(
            "Mean rank by test score",
            sorted(ranked, key=lambda row: row.mean_rank or 0),
            [_MODE, Column("mean rank", lambda row: number(row.mean_rank, 2)), _SEEDS],
            "1 is best. Ranks are taken within the n pairs of task and seed that all modes have.",
        ),
        "provenance": Table.of(
            "Provenance",
            report.provenance,
            [label("what", "name"), label("value"), Column("trials", lambda row: row.trials)],
        ),
    }
    return {name: table for name, table in tables.items() if table.rows}


def _paired(decimals: Callable[[Comparison], int]) -> list[Column]:
    return [
        _SEEDS,
        Column("mean", lambda row: number(row.mean, decimals(row))),
        Column("difference", lambda row: number(row.mean_difference, decimals(row), "+")),
        Column("95% interval", lambda row: interval(row.ci_low, row.ci_high, decimals(row))),
        Column("Holm p", lambda row: p_value(row.p_holm)),
    ]


def _differences(section: Section, split: str, split_name: str) -> Table:
    report, task, rows = section.report, section.task, section.primary(split)
    decimals = decimals_of(rows)
    columns = [_MODE, *_paired(lambda _: decimals), _RECORD]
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


def _all_metrics(section: Section) -> Table:
    groups = defaultdict(list)
    for row in section.report.comparisons:
        if "/" not in row.split:
            groups[row.split, row.metric].append(row)
    decimals = {kind: decimals_of(rows) for kind, rows in groups.items()}
    return Table.of(
        f"{section.task.name}: every metric against {section.report.baseline}",
        [row for rows in groups.values() for row in rows],
        [
            *(label("split"), label("metric"), _MODE),
            *_paired(lambda row: decimals[row.split, row.metric]),
            Column("p", lambda row: p_value(row.p_value)),
            Column("sign-flip p", lambda row: p_value(row.p_permutation)),
            Column("effect size", lambda row: number(row.effect_size, 2, "+")),
            _RECORD,
        ],
        "Holm's family is every task and mode, for one split and metric.",
    )


def _time_to_target(section: Section, clock: Clock) -> Table:
    report = section.report
    speedups = {(row.target, row.mode): row for row in report.speedups if row.clock == clock}

    def time(kind: str) -> Callable[[TimeToTarget], str]:
        return lambda row: amount(getattr(row, f"{kind}_{clock}"))

    def speedup(show: Callable[[Speedup], str]) -> Callable[[TimeToTarget], str]:
        return lambda row: (
            show(speedups[key]) if (key := (row.target, row.mode)) in speedups else ""
        )

    note = "First hit and held from are means over the runs that got there. Restricted charges a "
    note += "miss the whole budget."
    if any(row.bound in ("lower", "upper", "capped") for row in speedups.values()):
        note += " Speed-ups with misses: ≥ the baseline's, ≤ the mode's, ~ both."
    return Table.of(
        f"{section.task.name}: {_UNITS[clock]} to a validation {section.task.metric} target",
        report.time_to_target,
        [
            Column("target", lambda row: f"{row.target:g}"),
            _MODE,
            Column("reached", lambda row: f"{row.reached}/{row.n}"),
            Column("first hit", time("mean")),
            Column("held", lambda row: f"{row.held}/{row.n}"),
            Column("held from", time("held")),
            Column("restricted", time("restricted")),
            Column("speed-up", speedup(_speedup)),
            Column("95% interval", speedup(lambda row: interval(row.ci_low, row.ci_high, 2, ""))),
        ],
        note,
    )


def _speedup(row: Speedup) -> str:
    return ABSENT if row.speedup is None else f"{_BOUND_MARKS[row.bound]}{row.speedup:.2f}x"


def _costs(section: Section) -> Table:
    def overhead(row: Any) -> str:
        if row.mode == section.report.baseline:
            return "baseline"
        span = f"{percent(row.overhead_low, '+')} to {percent(row.overhead_high, '+')}"
        return percent(row.overhead, "+") + ("" if row.overhead_low is None else f" ({span})")

    means = {
        "epochs": "epochs",
        "epoch-equivalents": "epoch_equivalents",
        "training s": "train_seconds",
        "wall s": "wall_seconds",
        "s per epoch": "seconds_per_epoch",
    }
    states = ("finished", "diverged", "failed", "missing")
    return Table.of(
        f"{section.task.name}: mean cost of a trial",
        section.report.costs,
        [
            _MODE,
            Column("trials", lambda row: _tally(vars(row), states), numeric=False),
            *(_amount(heading, name) for heading, name in means.items()),
            Column("overhead", overhead),
        ],
        "Overhead is the paired change in training seconds per epoch, with its 95% interval.",
    )


def _hindsight(section: Section) -> Table:
    rows = section.report.hindsight
    table = _tradeoffs(section, "resampling against the best fixed optimizer in hindsight", rows)
    sizes = listing(row.baseline_modes for row in rows)
    return replace(
        table,
        note=f"{table.note} The share is of the full search, which trains {sizes} candidates alone "
        f"for {listing(amount(row.baseline_cost) for row in rows)}. The best is picked by its mean "
        "test score, which favours it.",
    )


def _tradeoffs(section: Section, title: str, rows: Sequence[Tradeoff]) -> Table:
    decimals = section.decimals
    seeds, _, *difference = _paired(lambda _: decimals)
    share = Column("cost share", lambda row: percent(row.cost_share))
    return Table.of(
        f"{section.task.name}: {title}",
        rows,
        [_MODE, label("against", "baseline"), seeds, *difference, _amount("cost", "cost"), share],
        f"Differences are in test {section.task.metric}, costs in epoch-equivalents.",
    )


def _tuning(section: Section) -> Table:
    decimals = section.decimals

    def chosen(row: Any) -> str:
        if row.chosen is None:
            return "none yet"
        return ", ".join(
            f"{name}={value:{'.3g' if isinstance(value, float) else ''}}"
            + (" (edge)" if name in row.at_edge else "")
            for name, value in row.chosen.items()
        )

    return Table.of(
        f"{section.task.name}: tuning, and what each search cost",
        section.report.tuning,
        [
            _MODE,
            Column("chosen", chosen, numeric=False),
            Column("validation", lambda row: number(row.val_score, decimals)),
            Column("trials", lambda row: row.trials),
            Column("diverged", lambda row: row.diverged),
            Column("failed", lambda row: row.failed),
            _amount("epochs", "epoch_equivalents"),
            _amount("seconds", "train_seconds"),
        ],
    )


def _amount(heading: str, name: str) -> Column:
    return Column(heading, lambda row: amount(getattr(row, name)))


def _tally(counts: Mapping[str, int], names: Sequence[str]) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in names if counts[name])
