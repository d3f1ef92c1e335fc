"""Tables of what reaching a target, training and tuning cost."""

from collections.abc import Callable
from dataclasses import replace

from analysis.output.table import Column, Table
from analysis.output.words import number, percent, ratio_interval, setting, size
from analysis.report.recipes import in_words
from analysis.report.sections import Section
from analysis.report.summaries import Cost
from analysis.report.tables.columns import MODE, bounded, quantity, training
from analysis.report.targets import Speedup, TimeToTarget
from analysis.report.tuning import MISS, SearchOutcome
from analysis.results import UNITS, Clock

_ENDINGS = ("finished", "diverged", "failed", "missing")
_NO_CHOICE = {"failed": "none: the search failed", "unfinished": "none yet"}


def times_to_target(section: Section) -> dict[str, Table]:
    """A table for each way of counting time that the task has."""
    clocks: list[Clock] = [section.clock, "steps" if section.task.steps else "epochs"]
    if any(row.train_seconds for row in section.report.costs) and (
        section.timed_alike
        or any(row.speedup for row in section.report.speedups if row.clock == "train_seconds")
    ):
        clocks.append("train_seconds")
    return {f"target-{UNITS[clock]}": _time_to_target(section, clock) for clock in clocks}


def _time_to_target(section: Section, clock: Clock) -> Table:
    report = section.report
    speedups = {(row.target, row.mode): row for row in report.speedups if row.clock == clock}

    def time(heading: str, kind: str) -> Column:
        return quantity(heading, f"{kind}_{clock}")

    def speedup(show: Callable[[Speedup], str]) -> Callable[[TimeToTarget], str]:
        return lambda row: (
            show(speedups[key]) if (key := (row.target, row.mode)) in speedups else ""
        )

    note = (
        "First hit is when a run first met the target, and held from when it met it for good; both "
        "are means over the runs that did. Restricted is the mean over all runs, a miss costing "
        f"the whole budget. The speed-up is how many times sooner than {report.baseline} that is."
    )
    if any(row.bound in ("lower", "upper", "capped") for row in speedups.values()):
        note += " ≥: only the baseline had misses. ≤: only the mode had. ~: both had."
    return Table.of(
        f"{section.task.name}: {UNITS[clock]} to a {section.metric('validation')} target",
        [row for row in report.time_to_target if row.n],
        [
            Column("target", lambda row: f"{row.target:g}"),
            MODE,
            Column("reached", lambda row: f"{row.reached}/{row.n}"),
            time("first hit", "mean"),
            Column("held", lambda row: f"{row.held}/{row.n}"),
            time("held from", "held"),
            time("restricted", "restricted"),
            Column("speed-up", speedup(bounded)),
            Column("95% interval", speedup(lambda row: ratio_interval(row.ci_low, row.ci_high))),
        ],
        note,
    )


def costs(section: Section) -> Table:
    report, rows = section.report, section.report.costs
    has_overhead = any(row.overhead is not None for row in rows if row.mode != report.baseline)
    mixed = len({row.device for row in rows} - {""}) > 1

    def overhead(row: Cost) -> str:
        if row.mode == report.baseline:
            return "baseline" if has_overhead else ""
        span = f"{percent(row.overhead_low, '+')} to {percent(row.overhead_high, '+')}"
        return percent(row.overhead, "+") + ("" if row.overhead_low is None else f" ({span})")

    def tally(row: Cost) -> str:
        if row.search_failed:
            return "none: the search failed"
        return ", ".join(f"{n} {name}" for name in _ENDINGS if (n := getattr(row, name)))

    notes = {
        "Overhead is the change in training seconds for the same amount of training, with its 95% "
        "interval. It is given only where both modes had the same machine to themselves.": (
            has_overhead
        ),
        "These seconds come from unlike or shared machines, and do not compare the modes.": (
            not section.timed_alike
        ),
        "Peak memory is what a trial added: weights, gradients, activations and optimizer state.": (
            any(row.peak_memory_bytes for row in rows)
        ),
    }
    return Table.of(
        f"{section.task.name}: mean time and memory of a trial",
        rows,
        [
            MODE,
            Column("trials", tally, numeric=False),
            Column("machine", lambda row: row.device if mixed else "", numeric=False),
            quantity(section.unit, section.clock),
            quantity("training s", "train_seconds"),
            quantity("wall s", "wall_seconds"),
            Column("overhead", overhead),
            Column("optimizer state", lambda row: size(row.optimizer_state_bytes)),
            Column("peak memory", lambda row: size(row.peak_memory_bytes)),
        ],
        " ".join(note for note, applies in notes.items() if applies),
    )


def tuning(section: Section) -> Table:
    rows, decimals = section.report.tuning, section.decimals

    def chosen(row: SearchOutcome) -> str:
        if row.chosen is None:
            return _NO_CHOICE[row.status]
        return ", ".join(
            f"{name}={setting(value)}" + (" (edge)" if name in row.at_edge else "")
            for name, value in row.chosen.items()
        )

    table = Table.of(
        f"{section.task.name}: tuning, and what each search cost",
        rows,
        [
            MODE,
            Column("chosen", chosen, numeric=False),
            Column("validation", lambda row: number(row.val_score, decimals)),
            Column("sensitivity", lambda row: number(row.sensitivity, decimals)),
            Column("trials", lambda row: row.trials),
            Column("diverged", lambda row: row.diverged or ""),
            Column("failed", lambda row: row.failed or ""),
            training(section, section.unit, "epoch_equivalents"),
            quantity("seconds", "train_seconds"),
        ],
    )
    note = (
        f"Sensitivity is the {section.metric('validation')} that it costs to set the learning "
        f"rate {MISS} times too high or too low, read off the search. Less is more forgiving."
    )
    return replace(table, note=note) if any(row.sensitivity is not None for row in rows) else table


def settings(section: Section) -> Table:
    return Table.of(
        f"{section.task.name}: each mode's settings",
        section.report.settings,
        [
            MODE,
            Column("settings", lambda row: in_words(row.values), numeric=False),
            Column("searched", lambda row: ", ".join(row.searched), numeric=False),
        ],
    )
