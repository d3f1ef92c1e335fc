"""Tables of what reaching a target, training and tuning cost."""

from collections.abc import Callable, Mapping, Sequence

from analysis.output.table import Column, Table
from analysis.output.words import ABSENT, amount, interval, number, percent
from analysis.report.sections import Section
from analysis.report.summaries import Cost
from analysis.report.tables.columns import MODE, quantity
from analysis.report.targets import Speedup, TimeToTarget
from analysis.report.tuning import Tuning
from analysis.results import UNITS, Clock

_BOUND_MARKS = {"exact": "", "lower": "≥", "upper": "≤", "capped": "~"}


def time_to_target(section: Section, clock: Clock) -> Table:
    report = section.report
    speedups = {(row.target, row.mode): row for row in report.speedups if row.clock == clock}

    def time(kind: str) -> Callable[[TimeToTarget], str]:
        return lambda row: amount(getattr(row, f"{kind}_{clock}"))

    def speedup(show: Callable[[Speedup], str]) -> Callable[[TimeToTarget], str]:
        return lambda row: (
            show(speedups[key]) if (key := (row.target, row.mode)) in speedups else ""
        )

    note = (
        "First hit and held from are means over the runs that got there. "
        "Restricted and speed-up charge a miss the whole budget."
    )
    if any(row.bound in ("lower", "upper", "capped") for row in speedups.values()):
        note += " ≥: only the baseline had misses. ≤: only the mode had. ~: both had."
    return Table.of(
        f"{section.task.name}: {UNITS[clock]} to a validation {section.task.metric} target",
        report.time_to_target,
        [
            Column("target", lambda row: f"{row.target:g}"),
            MODE,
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


def costs(section: Section) -> Table:
    def overhead(row: Cost) -> str:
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
            MODE,
            Column("trials", lambda row: _tally(vars(row), states), numeric=False),
            *(quantity(heading, name) for heading, name in means.items()),
            Column("overhead", overhead),
        ],
        "Overhead is the paired change in training seconds per epoch, with its 95% interval.",
    )


def tuning(section: Section) -> Table:
    decimals = section.decimals

    def chosen(row: Tuning) -> str:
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
            MODE,
            Column("chosen", chosen, numeric=False),
            Column("validation", lambda row: number(row.val_score, decimals)),
            Column("trials", lambda row: row.trials),
            Column("diverged", lambda row: row.diverged),
            Column("failed", lambda row: row.failed),
            quantity("epochs", "epoch_equivalents"),
            quantity("seconds", "train_seconds"),
        ],
    )


def _speedup(row: Speedup) -> str:
    return ABSENT if row.speedup is None else f"{_BOUND_MARKS[row.bound]}{row.speedup:.2f}x"


def _tally(counts: Mapping[str, int], names: Sequence[str]) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in names if counts[name])
