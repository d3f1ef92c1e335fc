"""The report in a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from analysis.output.console import show_all, show_sentence, show_statements, show_table
from analysis.report.answers import MOST_ANSWERS, MOST_SENTENCES, TERMS, answer, open_questions
from analysis.report.build import Report
from analysis.report.sections import Section, sections
from analysis.report.tables import clock_table, study_tables, task_tables


def render(report: Report, detail: bool = True) -> RenderableType:
    """The answer, the verdicts and the caveats, then the tables, within 100 columns.

    Without `detail`, a task has only its table of scores, which also stands for a long list of
    verdicts, so that the answer stays near the screen.
    """
    return show_all(_parts(report, detail))


def _parts(report: Report, detail: bool) -> Iterator[RenderableType]:
    tasks = sections(report)
    overall = study_tables(report, tasks)
    if len(tasks) > MOST_ANSWERS:
        yield show_table(overall["leaders"])
    else:
        yield from map(_answer, tasks)
    yield show_sentence(TERMS, "dim")
    if detail or len(report.verdicts) <= MOST_SENTENCES:
        if report.verdicts:
            yield show_statements((row.verdict, row.sentence) for row in report.verdicts)
    elif hint := open_questions(report):
        yield show_sentence(hint)
    if report.caveats:
        yield show_statements(("caveat", caveat) for caveat in report.caveats)
    for name, table in overall.items():
        if name.startswith(("grid-", "budgets")):
            yield show_table(table)
    for section in tasks:
        found = task_tables(section)
        names = ["differences", "corrupted"]
        if detail:
            names += ["language", "tuning", clock_table(section), "hindsight", "scouts", "costs"]
        yield from (show_table(found[name]) for name in names if name in found)
    if "ranks" in overall:
        yield show_table(overall["ranks"])


def _answer(section: Section) -> RenderableType:
    found = answer(section)
    headline = show_sentence(found.headline, "bold")
    return Group(headline, show_statements((f"  {label}", text) for label, text in found.facts))
