"""The report's tables, as the terminal, the page, Markdown and LaTeX all show them."""

from collections.abc import Mapping, Sequence

from analysis.output.table import Table
from analysis.report.build import Report
from analysis.report.sections import Section
from analysis.report.tables import overview, scores, spending


def task_tables(section: Section) -> dict[str, Table]:
    """The task's tables that have rows, by name."""
    return _filled(
        {
            "differences": scores.differences(section, "test", "test"),
            "corrupted": scores.differences(section, "test-c", "corrupted test"),
            "language": scores.language(section),
            **spending.times_to_target(section),
            "hindsight": scores.hindsight(section),
            "scouts": scores.scouts(section),
            "tuning": spending.tuning(section),
            "settings": spending.settings(section),
            "costs": spending.costs(section),
            "metrics": scores.all_metrics(section),
        }
    )


def clock_table(section: Section) -> str:
    """The name of the time-to-target table to show first."""
    return f"target-{section.unit}"


def study_tables(report: Report, sections: Sequence[Section]) -> dict[str, Table]:
    """The tables that span all tasks and have rows, by name."""
    return _filled(
        {
            "leaders": overview.leaders(sections),
            "verdicts": overview.verdicts(report),
            "scores": overview.scores(report, sections),
            "ranks": overview.ranks(report),
            **overview.grid_axes(report),
            "budgets": overview.budgets(report),
            "failures": overview.failures(report),
            "provenance": overview.provenance(report),
        }
    )


def _filled(tables: Mapping[str, Table]) -> dict[str, Table]:
    """A column is left out where the study has no such numbers, as for imported runs' seconds."""
    return {name: table.without_empty_columns() for name, table in tables.items() if table.rows}
