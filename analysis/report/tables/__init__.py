"""The report's tables, as the terminal, the page, Markdown and LaTeX all show them."""

from analysis.output.table import Column, Table, label
from analysis.output.words import number
from analysis.report.build import Report
from analysis.report.sections import Section
from analysis.report.tables.columns import MODE, SEEDS
from analysis.report.tables.scores import all_metrics, differences, hindsight, scouts
from analysis.report.tables.spending import costs, time_to_target, tuning
from analysis.results import UNITS, Clock


def task_tables(section: Section) -> dict[str, Table]:
    """The task's tables that have rows, by name."""
    clocks: list[Clock] = [section.clock, "epochs", "train_seconds"]
    tables = {
        "differences": differences(section, "test", "test"),
        "corrupted": differences(section, "test-c", "corrupted test"),
        **{f"target-{UNITS[clock]}": time_to_target(section, clock) for clock in clocks},
        "hindsight": hindsight(section),
        "scouts": scouts(section),
        "tuning": tuning(section),
        "costs": costs(section),
        "metrics": all_metrics(section),
    }
    return {name: table for name, table in tables.items() if table.rows}


def clock_table(section: Section) -> str:
    """The name of the time-to-target table to show first."""
    return f"target-{UNITS[section.clock]}"


def study_tables(report: Report) -> dict[str, Table]:
    """The tables that span all tasks and have rows, by name."""
    ranked = [row for row in report.ranks if row.n and len(report.ranks) > 1]
    tables = {
        "verdicts": Table.of(
            f"Verdicts against {report.baseline}",
            report.verdicts,
            [label("task"), MODE, label("verdict"), label("finding", "sentence")],
        ),
        "ranks": Table.of(
            "Mean rank by test score",
            sorted(ranked, key=lambda row: row.mean_rank or 0),
            [MODE, Column("mean rank", lambda row: number(row.mean_rank, 2)), SEEDS],
            "1 is best. Ranks are taken within the n pairs of task and seed that all modes have.",
        ),
        "provenance": Table.of(
            "Provenance",
            report.provenance,
            [label("what", "name"), label("value"), Column("trials", lambda row: row.trials)],
        ),
    }
    return {name: table for name, table in tables.items() if table.rows}
