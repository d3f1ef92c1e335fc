"""The report as one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from analysis.output.table import Table
from analysis.report.answers import MOST_ANSWERS, MOST_SENTENCES, TERMS, answer, open_questions
from analysis.report.build import Report
from analysis.report.figures import MOST_TASKS_IN_FULL, Figure
from analysis.report.markup import fill_template
from analysis.report.methods import methods_paragraph
from analysis.report.sections import Section
from analysis.report.tables import clock_table


@dataclass(frozen=True)
class Exhibits:
    """Tables and figures, by name."""

    prefix: str
    """What the names of its figures' files start with."""
    tables: Mapping[str, Table]
    figures: Mapping[str, Figure]


def render_page(
    report: Report, overall: Exhibits, tasks: Sequence[tuple[Section, Exhibits]]
) -> str:
    return fill_template(
        "page",
        report=report,
        overall=overall,
        tasks=tasks,
        grids=[name for name in overall.tables if name.startswith("grid-")],
        methods=methods_paragraph(report),
        few_tasks=len(tasks) <= MOST_ANSWERS,
        few_verdicts=len(report.verdicts) <= MOST_SENTENCES,
        terms=TERMS,
        open_questions=open_questions(report),
        all_figures=len(tasks) <= MOST_TASKS_IN_FULL,
        answer=answer,
        clock_table=clock_table,
    )
