"""The report in a terminal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rich.console import Group, RenderableType

from analysis.output.console import show_all, show_sentence, show_statements, show_table
from analysis.output.words import listing
from analysis.report.answers import MOST_ANSWERS, MOST_SENTENCES, TERMS, answer, open_questions
from analysis.report.build import Report
from analysis.report.sections import Section, sections
from analysis.report.tables import clock_table, study_tables, task_tables


def render(report: Report, detail: bool = True) -> RenderableType:
    """The answer, the verdicts and the caveats, then the tables, within 100 columns.

    Without `detail`, many verdicts are only counted and a task has at most its table of scores,
    so that the answer stays near the screen.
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
    if not detail and len(report.verdicts) > MOST_SENTENCES:
        yield show_sentence(_tally(report))
    elif report.verdicts:
        yield show_statements((row.verdict, row.sentence) for row in report.verdicts)
    if report.caveats:
        yield show_statements(("caveat", caveat) for caveat in report.caveats)
    tables = [table for name, table in overall.items() if name.startswith(("grid-", "budgets"))]
    for section in tasks if detail or len(tasks) <= MOST_ANSWERS else ():
        found = task_tables(section)
        names = ["differences", "corrupted"]
        if detail:
            names += ["language", "tuning", clock_table(section), "hindsight", "scouts", "costs"]
        tables += [found[name] for name in names if name in found]
    if "ranks" in overall:
        tables.append(overall["ranks"])
    explained = set()
    for table in tables:
        yield show_table(replace(table, note="") if table.note in explained else table)
        explained.add(table.note)


def _tally(report: Report) -> str:
    words = Counter(row.verdict for row in report.verdicts)
    found = listing(f"{n:,} {word}" for word, n in words.most_common())
    text = f"Verdicts against {report.baseline}: {found}. `roulette report` prints each."
    return f"{text} {open_questions(report)}".strip()


def _answer(section: Section) -> RenderableType:
    found = answer(section)
    headline = show_sentence(found.headline, "bold")
    return Group(headline, show_statements((f"  {label}", text) for label, text in found.facts))
